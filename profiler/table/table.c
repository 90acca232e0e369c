#include "profiler/table/table.h"

#include "profiler/os/system.h"

static size_t level_bytes(unsigned level)
{
    return (sizeof(uint32_t) * HS_TABLE_BUCKET_ENTRIES) << hs_table_bucket_bits(level);
}

bool hs_table_start(struct hs_table *table)
{
    return hs_map_once(&table->levels[0], level_bytes(0)) != NULL;
}

void hs_table_stop(struct hs_table *table)
{
    for (unsigned level = 0; level < HS_TABLE_LEVELS; level++)
        hs_unmap_once(&table->levels[level], level_bytes(level));
}

void hs_table_empty(struct hs_table *table)
{
    hs_table_stop(table);
    hs_table_start(table);
}

HS_INLINE bool replace_in_bucket(uint32_t *bucket, uint32_t old, uint32_t fresh)
{
    for (unsigned i = 0; i < HS_TABLE_BUCKET_ENTRIES; i++) {
        uint32_t seen = HS_LOAD(bucket[i]);
        if (seen == old && HS_REPLACE(bucket[i], seen, fresh))
            return true;
    }
    return false;
}

bool hs_table_insert(struct hs_table *table, uint64_t hash, uint32_t value)
{
    uint32_t entry = hs_table_tag(hash) << HS_TABLE_VALUE_BITS | value;
    for (unsigned level = 0; level < HS_TABLE_LEVELS; level++) {
        void *entries = HS_LOAD(table->levels[level]);
        if (!entries && !(entries = hs_map_once(&table->levels[level], level_bytes(level))))
            return false;
        if (replace_in_bucket(hs_table_bucket(entries, level, hash), 0, entry))
            return true;
    }
    return false;
}

bool hs_table_remove(struct hs_table *table, uint64_t hash, uint32_t value)
{
    uint32_t entry = hs_table_tag(hash) << HS_TABLE_VALUE_BITS | value;
    void *entries;
    for (unsigned level = 0; level < HS_TABLE_LEVELS && (entries = HS_LOAD(table->levels[level])); level++)
        if (replace_in_bucket(hs_table_bucket(entries, level, hash), entry, 0))
            return true;
    return false;
}
