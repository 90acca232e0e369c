#include "exporter/formats/reshape.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/gzip.h"
#include "exporter/formats/pprof.h"
#include "exporter/profile/fold.h"
#include "exporter/profile/merge.h"

bool hs_has_heap_types(const struct hs_profile *profile)
{
    static const char *const names[HS_HEAP_TYPE_COUNT] = {"alloc_objects", "alloc_space", "inuse_objects",
                                                          "inuse_space"};
    bool same = profile->type_count == HS_HEAP_TYPE_COUNT;
    for (uint32_t type = 0; same && type < HS_HEAP_TYPE_COUNT; type++)
        same = strcmp(profile->types[type].name, names[type]) == 0;
    return same;
}

void hs_forget_live_values(struct hs_profile *profile)
{
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        profile->samples[i].values[HS_INUSE_OBJECTS] = profile->samples[i].values[HS_INUSE_SPACE] = 0;
        profile->samples[i].variances = NULL;
    }
}

static bool is_other_stacks(const struct hs_profile *profile, const struct hs_sample *row)
{
    return row->depth == 1 &&
           strcmp(profile->functions[profile->locations[row->stack[0]].lines[0].function].name, HS_OTHER_STACKS) == 0;
}

/* A stack's total falls when the ledger evicts it into [other stacks], or when one of its frames gets another name.
 * What it lost turns up in another row, which must not count it as new. */
static void cancel_moves(struct hs_profile *change, uint32_t type)
{
    g_autoptr(GHashTable) moved = g_hash_table_new_full(NULL, NULL, NULL, g_free); /* heap -> int64_t */
    for (uint32_t i = 0; i < change->sample_count; i++) {
        struct hs_sample *row = &change->samples[i];
        if (row->values[type] >= 0)
            continue;
        if (!g_hash_table_contains(moved, row->heap))
            g_hash_table_insert(moved, (gpointer)row->heap, g_new0(int64_t, 1));
        int64_t *amount = g_hash_table_lookup(moved, row->heap);
        *amount = hs_subtract(*amount, row->values[type]);
        row->values[type] = 0;
    }
    for (int from_any_row = 0; from_any_row <= 1; from_any_row++) {
        for (uint32_t i = 0; i < change->sample_count; i++) {
            struct hs_sample *row = &change->samples[i];
            int64_t *amount = g_hash_table_lookup(moved, row->heap);
            if (amount && *amount > 0 && (from_any_row || is_other_stacks(change, row))) {
                int64_t share = MIN(*amount, row->values[type]);
                row->values[type] -= share;
                *amount -= share;
            }
        }
    }
}

struct hs_profile *hs_allocations_since(const struct hs_profile *now, const struct hs_profile *before)
{
    const struct hs_term terms[] = {{now, "now", false}, {before, "before", true}};
    struct hs_profile *change = hs_profile_sum(terms, G_N_ELEMENTS(terms), NULL);
    cancel_moves(change, HS_ALLOC_OBJECTS);
    cancel_moves(change, HS_ALLOC_SPACE);
    return change;
}

static uint32_t count_heaps(const struct hs_profile *profile)
{
    g_autoptr(GHashTable) heaps = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < profile->sample_count; i++)
        g_hash_table_add(heaps, (gpointer)profile->samples[i].heap);
    return g_hash_table_size(heaps);
}

GBytes *hs_write_within(const struct hs_profile *profile, uint32_t most_rows, size_t most_bytes)
{
    g_autoptr(hs_profile) rows = hs_profile_merge_rows(profile);
    rows->fact_count = 0; /* the command line is among them, and is nothing to send to a third party */
    hs_profile_sort_rows(rows);
    uint32_t kept =
        rows->sample_count <= most_rows ? rows->sample_count : most_rows - MIN(most_rows, count_heaps(rows));
    for (;;) {
        if (kept < rows->sample_count)
            hs_profile_fold_rows(rows, kept); /* they merge when they are encoded */
        g_autoptr(GBytes) plain = hs_pprof_encode(rows, HS_PPROF_SCRAPE);
        size_t size = g_bytes_get_size(plain);
        if (size <= most_bytes || kept == 0)
            return hs_gzip(g_bytes_get_data(plain, NULL), size);
        /* Names shrink more slowly than rows, so aim a little low. */
        kept = (uint32_t)(0.9 * kept * (double)most_bytes / (double)size);
    }
}

static void append_counts(GString *text, const int64_t *values)
{
    /* pprof refuses bytes without objects, which rounding can give. */
    g_string_append_printf(text, "%" PRId64 ": %" PRId64 " [%" PRId64 ": %" PRId64 "] @",
                           MAX(values[HS_INUSE_OBJECTS], values[HS_INUSE_SPACE] > 0), values[HS_INUSE_SPACE],
                           MAX(values[HS_ALLOC_OBJECTS], values[HS_ALLOC_SPACE] > 0), values[HS_ALLOC_SPACE]);
}

static void append_frame_names(GString *text, const struct hs_profile *profile, const struct hs_location *location)
{
    for (const struct hs_line *line = location->lines; line < location->lines + location->line_count; line++) {
        g_autofree char *name = hs_printable(profile->functions[line->function].name);
        g_autofree char *file = hs_printable(profile->functions[line->function].file);
        g_string_append_printf(text, "#\t0x%" PRIx64 "\t%s\t%s:%" PRId64 "\n", location->address, name, file,
                               line->line);
    }
}

GString *hs_legacy_heap_text(const struct hs_profile *profile)
{
    g_autoptr(hs_profile) rows = hs_profile_merge_rows(profile);
    hs_profile_sort_rows(rows);
    int64_t totals[HS_HEAP_TYPE_COUNT] = {0};
    for (uint32_t i = 0; i < rows->sample_count; i++)
        for (uint32_t type = 0; type < HS_HEAP_TYPE_COUNT; type++)
            totals[type] = hs_add(totals[type], rows->samples[i].values[type]);

    GString *text = g_string_new("heap profile: ");
    append_counts(text, totals);
    g_string_append(text, " heap/2\n"); /* twice the period; a period of 1 tells readers not to scale */
    for (uint32_t i = 0; i < rows->sample_count; i++) {
        const struct hs_sample *row = &rows->samples[i];
        append_counts(text, row->values);
        for (uint32_t frame = 0; frame < row->depth; frame++) /* as return addresses */
            g_string_append_printf(text, " 0x%" PRIx64, rows->locations[row->stack[frame]].address + 1);
        g_string_append_c(text, '\n');
        for (uint32_t frame = 0; frame < row->depth; frame++)
            append_frame_names(text, rows, &rows->locations[row->stack[frame]]);
        g_string_append_c(text, '\n');
    }
    return text;
}
