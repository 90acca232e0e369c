#include "exporter/analysis/top.h"

#include <stdlib.h>
#include <string.h>

#include "exporter/profile/unnamed.h"

/* While it is summed, the row of a code has that code's index. */
struct tally {
    const struct hs_profile *profile;
    struct hs_top *top;
    uint32_t *last_sample;  /* by row: the last to count there, plus 1, so that recursion counts once */
    int64_t *largest_value; /* by row: as a site */
};

static void add_to_callers(struct tally *tally, uint32_t index, struct hs_estimate value)
{
    const struct hs_sample *sample = &tally->profile->samples[index];
    for (uint32_t frame = 0; frame < sample->depth; frame++) {
        const struct hs_location *location = &tally->profile->locations[sample->stack[frame]];
        for (uint32_t line = 0; line < location->line_count; line++) {
            const struct hs_code *code = hs_frames_code(tally->top->frames, sample->stack[frame], line);
            struct hs_top_row *row = &tally->top->rows[code->index];
            if (!row->code)
                *row = (struct hs_top_row){code, code->name, code->file, .line = location->lines[line].line};
            if (frame == 0 && line == 0)
                row->flat = hs_add(row->flat, value.value);
            if (tally->last_sample[code->index] != index + 1)
                hs_estimate_add(&row->cumulative, value);
            tally->last_sample[code->index] = index + 1;
        }
    }
}

static const struct hs_code *find_named_caller(const struct tally *tally, const struct hs_sample *sample,
                                               struct hs_site site)
{
    for (uint32_t i = site.position + 1; i < sample->depth && hs_is_unnamed(site.code->name); i++) {
        for (uint32_t line = 0; line < tally->profile->locations[sample->stack[i]].line_count; line++) {
            const struct hs_code *code = hs_frames_code(tally->top->frames, sample->stack[i], line);
            if (hs_is_landmark(code))
                return code;
        }
    }
    return NULL;
}

static void add_to_site(struct tally *tally, const struct hs_sample *sample, struct hs_estimate value)
{
    struct hs_site site = hs_frames_site(tally->top->frames, sample->stack, sample->depth);
    if (!site.code)
        return;
    struct hs_top_row *row = &tally->top->rows[site.code->index];
    hs_estimate_add(&row->as_site, value);
    if (value.value > tally->largest_value[site.code->index]) {
        tally->largest_value[site.code->index] = value.value;
        row->line = site.line;
        row->named_caller = find_named_caller(tally, sample, site);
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
    order = order ? order : strcmp(first->function, second->function);
    return order ? order : larger_first(second->code->index, first->code->index);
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
    top->frames = hs_frames_new(profile);
    top->row_count = hs_codes_count(hs_frames_codes(top->frames));
    top->rows = g_new0(struct hs_top_row, top->row_count + 1);
    g_autofree uint32_t *last_sample = g_new0(uint32_t, top->row_count + 1);
    g_autofree int64_t *largest_value = g_new0(int64_t, top->row_count + 1);
    struct tally tally = {profile, top, last_sample, largest_value};
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        if (sample->values[type] == 0)
            continue;
        struct hs_estimate value = hs_estimate_of(sample, type);
        hs_estimate_add(&top->total, value);
        add_to_callers(&tally, i, value);
        add_to_site(&tally, sample, value);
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
    if (!top)
        return;
    hs_frames_free(top->frames);
    g_free(top->rows);
    g_free(top);
}
