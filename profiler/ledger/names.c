#include "profiler/ledger/names.h"

#include <string.h>

#include "profiler/table/table.h"

_Static_assert(HS_MAX_TEXT_BYTES <= 1 << HS_TABLE_VALUE_BITS, "a text is a table's value");

enum { PARTS = 3 };

/* How many eighths of the region each kind of name may fill. A host can make labels and scripts without end, and they
 * must leave room for the paths of objects and for notes. */
enum share { FOR_LABELS = 6, FOR_SCRIPTS = 7, FOR_THE_REST = 8 };

struct name {
    const char *parts[PARTS];
    size_t lengths[PARTS];
};

static struct hs_table table;
static bool is_indexing;

void hs_names_begin_index(void)
{
    is_indexing = true;
}

bool hs_names_start(void)
{
    is_indexing = false;
    return hs_table_start(&table) && hs_region_allocate(&hs_ledger.regions[HS_REGION_TEXT], 1) == 0;
}

void hs_names_stop(void)
{
    hs_table_stop(&table);
}

static bool is_name(uint32_t text, const void *key)
{
    const struct name *name = key;
    const char *stored = hs_ledger.regions[HS_REGION_TEXT].base + text;
    for (unsigned i = 0; i < PARTS; stored += name->lengths[i++])
        if (strncmp(stored, name->parts[i], name->lengths[i]) != 0)
            return false;
    return *stored == '\0';
}

static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length)
{
    uint64_t word = 0;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = hs_mix(hash, word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)*bytes++;
    return hs_mix(hash, word);
}

/* Two threads that add one name at once may both store it, which costs only the room. */
static uint32_t store(enum share share, const char *first, const char *second, const char *third)
{
    struct name name = {.parts = {first, second, third}};
    uint64_t hash = 0, length = 0;
    for (unsigned i = 0; i < PARTS; i++) {
        name.lengths[i] = strnlen(name.parts[i], HS_LONGEST_NAME);
        hash = hash_bytes(hash, name.parts[i], name.lengths[i]);
        length += name.lengths[i];
    }
    uint32_t known = is_indexing ? hs_table_find(&table, hash, is_name, &name) : 0;
    if (known || length == 0)
        return known;

    struct hs_region *region = &hs_ledger.regions[HS_REGION_TEXT];
    bool fits = HS_LOAD(region->used) + length < region->capacity / FOR_THE_REST * share;
    uint64_t text = fits ? hs_region_allocate(region, length + 1) : HS_REGION_FULL;
    if (text == HS_REGION_FULL) {
        hs_ledger_lost(share == FOR_LABELS ? HS_LEDGER_LOST_LABELS : HS_LEDGER_LOST_NAMES);
        return 0;
    }
    char *end = region->base + text;
    for (unsigned i = 0; i < PARTS; i++)
        end = mempcpy(end, name.parts[i], name.lengths[i]);
    if (is_indexing)
        hs_table_insert(&table, hash, (uint32_t)text);
    return (uint32_t)text;
}

uint32_t hs_names_join(const char *first, const char *second, const char *third)
{
    return store(FOR_THE_REST, first, second, third);
}

uint32_t hs_names_label(const char *label)
{
    return store(FOR_LABELS, label, "", "");
}

uint64_t hs_script_frame(const char *function, const char *file, uint32_t line)
{
    uint64_t text = store(FOR_SCRIPTS, function, "\n", file);
    return (uint64_t)HS_FRAME_SCRIPT << 48 | text << 24 | HS_MIN(line, 0xffffffu);
}

/* The place that holds `text`, taking the first empty one if none does; `count` if all are taken. */
static uint32_t claim_place(uint32_t *places, uint32_t count, uint32_t text)
{
    for (uint32_t i = 0; text && i < count; i++) {
        uint32_t seen = HS_LOAD(places[i]);
        if ((seen == 0 && HS_REPLACE(places[i], seen, text)) || seen == text)
            return i;
    }
    return count;
}

uint32_t hs_names_heap(const char *name)
{
    const char *texts = hs_ledger.regions[HS_REGION_TEXT].base;
    uint32_t *names = hs_ledger.header->heap_names, text;
    for (uint32_t heap = 0; heap < HS_MAX_HEAPS && (text = HS_LOAD(names[heap])); heap++)
        if (strncmp(texts + text, name, HS_LONGEST_NAME) == 0)
            return heap;
    uint32_t heap = claim_place(names, HS_MAX_HEAPS, hs_names_add(name));
    if (heap == HS_NO_HEAP && *name)
        hs_ledger_lost(HS_LEDGER_LOST_HEAPS);
    return heap;
}

void hs_ledger_note(const char *first, const char *second, const char *third)
{
    if (claim_place(hs_ledger.header->notes, HS_MAX_NOTES, hs_names_join(first, second, third)) == HS_MAX_NOTES)
        hs_ledger_lost(HS_LEDGER_LOST_NOTES);
}
