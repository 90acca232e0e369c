#include "exporter/analysis/top.h"

#include <stdlib.h>
#include <string.h>

#include "exporter/analysis/site/frames.h"

struct tally {
    const struct hs_profile *profile;
    struct hs_top *top;
    uint32_t *row_of_function;
    uint32_t *last_sample;  /* by row: the last to count there, plus 1, so that recursion counts once */
    int64_t *largest_value; /* by row: as a site */
};

static void make_rows(struct tally *tally)
{
    const struct hs_profile *profile = tally->profile;
    struct hs_top *top = tally->top;
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    top->rows = g_new0(struct hs_top_row, profile->function_count + 1);
    for (uint32_t i = 0; i < profile->function_count; i++) {
        const struct hs_function *function = &profile->functions[i];
        uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(by_name, function->name));
        if (!known) {
            top->rows[top->row_count] = (struct hs_top_row){.function = function->name, .file = function->file};
            known = ++top->row_count;
            g_hash_table_insert(by_name, (gpointer)function->name, GUINT_TO_POINTER(known));
        }
        tally->row_of_function[i] = known - 1;
    }
}

static void add_to_callers(struct tally *tally, uint32_t index, struct hs_estimate value)
{
    const struct hs_sample *sample = &tally->profile->samples[index];
    for (uint32_t frame = 0; frame < sample->depth; frame++) {
        const struct hs_location *location = &tally->profile->locations[sample->stack[frame]];
        for (const struct hs_line *line = location->lines; line < location->lines + location->line_count; line++) {
            uint32_t number = tally->row_of_function[line->function];
            struct hs_top_row *row = &tally->top->rows[number];
            if (frame == 0 && line == location->lines)
                row->flat = hs_add(row->flat, value.value);
            if (!tally->last_sample[number]) {
                row->file = tally->profile->functions[line->function].file;
                row->line = line->line;
            }
            if (tally->last_sample[number] != index + 1)
                hs_estimate_add(&row->cumulative, value);
            tally->last_sample[number] = index + 1;
        }
    }
}

static void add_to_site(struct tally *tally, struct hs_site site, struct hs_estimate value)
{
    if (site.function == HS_NONE)
        return;
    uint32_t number = tally->row_of_function[site.function];
    struct hs_top_row *row = &tally->top->rows[number];
    hs_estimate_add(&row->as_site, value);
    if (value.value > tally->largest_value[number]) {
        tally->largest_value[number] = value.value;
        row->file = tally->profile->functions[site.function].file;
        row->line = site.line;
    }
}

static int larger_first(int64_t left, int64_t right)
{
    return (left < right) - (left > right);
}

static int by_cumulative(const void *left, const void *right)
{
    const struct hs_top_row *first = left, *second = right;
    int order = larger_first(first->cumulative.value, second->cumulative.value);
    order = order ? order : larger_first(first->as_site.value, second->as_site.value);
    return order ? order : strcmp(first->function, second->function);
}

static int by_flat(const void *left, const void *right)
{
    int order = larger_first(((const struct hs_top_row *)left)->flat, ((const struct hs_top_row *)right)->flat);
    return order ? order : by_cumulative(left, right);
}

static int by_site(const void *left, const void *right)
{
    const struct hs_top_row *first = left, *second = right;
    int order = larger_first(first->as_site.value, second->as_site.value);
    return order ? order : by_cumulative(left, right);
}

struct hs_top *hs_top_new(const struct hs_profile *profile, uint32_t type)
{
    struct hs_top *top = g_new0(struct hs_top, 1);
    g_autofree uint32_t *row_of_function = g_new(uint32_t, profile->function_count + 1);
    g_autofree uint32_t *last_sample = g_new0(uint32_t, profile->function_count + 1);
    g_autofree int64_t *largest_value = g_new0(int64_t, profile->function_count + 1);
    struct tally tally = {profile, top, row_of_function, last_sample, largest_value};
    make_rows(&tally);

    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        if (sample->values[type] == 0)
            continue;
        struct hs_estimate value = hs_estimate_of(sample, type);
        hs_estimate_add(&top->total, value);
        add_to_callers(&tally, i, value);
        add_to_site(&tally, hs_frames_site(frames, sample->stack, sample->depth), value);
    }

    uint32_t kept = 0;
    for (uint32_t i = 0; i < top->row_count; i++)
        if (top->rows[i].flat || top->rows[i].cumulative.value || top->rows[i].as_site.value)
            top->rows[kept++] = top->rows[i];
    top->row_count = kept;
    qsort(top->rows, top->row_count, sizeof *top->rows, by_flat);
    return top;
}

void hs_top_sort_by_site(struct hs_top *top)
{
    qsort(top->rows, top->row_count, sizeof *top->rows, by_site);
}

void hs_top_sort_by_cumulative(struct hs_top *top)
{
    qsort(top->rows, top->row_count, sizeof *top->rows, by_cumulative);
}

void hs_top_free(struct hs_top *top)
{
    if (top)
        g_free(top->rows);
    g_free(top);
}
