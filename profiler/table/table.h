/* A lock-free multimap from hashes to small numbers, whose records the caller keeps and compares.
 *
 * It has levels of eight-entry buckets, each level larger than the one before. An entry goes in the first level that
 * has room in its bucket, and never moves, so there is no rehashing and a removal leaves no tombstone. A zeroed table
 * is empty.
 *
 * Threads: any; each step is one compare-and-swap, so a fork child gets a sound table.
 *
 * Hashes:  only the top 40 bits are used. */
#ifndef HS_TABLE_TABLE_H
#define HS_TABLE_TABLE_H

#include "profiler/arch/compiler.h"

enum { HS_TABLE_VALUE_BITS = 22, HS_TABLE_LEVELS = 6, HS_TABLE_BUCKET_ENTRIES = 8, HS_TABLE_FIRST_BUCKET_BITS = 9 };

#define HS_TABLE_VALUE(entry) ((entry) & ((UINT32_C(1) << HS_TABLE_VALUE_BITS) - 1))

struct hs_table {
    void *levels[HS_TABLE_LEVELS];
};

/* Maps the first level, so that the table still works when the host has used up its address space. */
bool hs_table_start(struct hs_table *table);
/* These two need the table to be out of use, as in a fork child. */
void hs_table_stop(struct hs_table *table);
void hs_table_empty(struct hs_table *table);

/* `value` is above 0 and below 2^HS_TABLE_VALUE_BITS. False if there is no room. */
bool hs_table_insert(struct hs_table *table, uint64_t hash, uint32_t value);
bool hs_table_remove(struct hs_table *table, uint64_t hash, uint32_t value);

HS_INLINE unsigned hs_table_bucket_bits(unsigned level)
{
    return HS_MIN(HS_TABLE_FIRST_BUCKET_BITS + 3 * level, 16 + level);
}

HS_INLINE uint32_t *hs_table_bucket(void *entries, unsigned level, uint64_t hash)
{
    return (uint32_t *)entries + (hash >> (64 - hs_table_bucket_bits(level))) * HS_TABLE_BUCKET_ENTRIES;
}

/* Never 0, so that an empty entry matches no tag. */
HS_INLINE uint32_t hs_table_tag(uint64_t hash)
{
    return ((uint32_t)(hash >> 2) >> HS_TABLE_VALUE_BITS) | 1;
}

/* The first value that `accept` takes, or 0. It may be offered values of other hashes, and ones just removed. */
HS_INLINE uint32_t hs_table_find(const struct hs_table *table, uint64_t hash,
                                 bool (*accept)(uint32_t value, const void *key), const void *key)
{
    uint32_t tag = hs_table_tag(hash);
    void *entries;
    for (unsigned level = 0; level < HS_TABLE_LEVELS && (entries = HS_LOAD(table->levels[level])); level++) {
        const uint32_t *bucket = hs_table_bucket(entries, level, hash);
#pragma GCC unroll 8
        for (unsigned i = 0; i < HS_TABLE_BUCKET_ENTRIES; i++) {
            uint32_t entry = HS_LOAD(bucket[i]);
            if (HS_UNLIKELY(entry >> HS_TABLE_VALUE_BITS == tag) && accept(HS_TABLE_VALUE(entry), key))
                return HS_TABLE_VALUE(entry);
        }
    }
    return 0;
}

#endif
