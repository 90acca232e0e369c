#include "exporter/analysis/diff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/analysis/coverage.h"
#include "exporter/profile/reason.h"

/* The chance that sampling flags any row, and that it flags the total. */
#define FALSE_ALARMS 0.04
#define TOTAL_FALSE_ALARMS 0.01
/* A block that sampling misses less often than this is certain. */
#define NEGLIGIBLE 1e-5

/* A stack's or a site's. */
struct sums {
    struct hs_change values;
    double old_variance, new_variance;
};

static bool same_process(const struct hs_profile *old, const struct hs_profile *new)
{
    const char *process = hs_profile_fact(old, "process");
    return process && g_strcmp0(process, hs_profile_fact(new, "process")) == 0;
}

static bool is_running_total(const struct hs_profile *old, const struct hs_profile *new)
{
    return same_process(old, new) && new->type_count &&g_str_has_prefix(new->types[new->default_type].name, "alloc_");
}

static bool is_identified(const struct hs_profile *profile)
{
    for (uint32_t i = 0; i < profile->sample_count; i++)
        if (profile->samples[i].values[profile->default_type] && !profile->samples[i].id)
            return false;
    return true;
}

/* id -> row */
static GHashTable *index_samples(const struct hs_profile *profile)
{
    GHashTable *index = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < profile->sample_count; i++)
        if (profile->samples[i].id)
            g_hash_table_insert(index, GSIZE_TO_POINTER(profile->samples[i].id), &profile->samples[i]);
    return index;
}

static const struct hs_sample *twin_of(GHashTable *index, const struct hs_sample *row)
{
    return index && row->id ? g_hash_table_lookup(index, GSIZE_TO_POINTER(row->id)) : NULL;
}

/* The weight of one of the row's samples. A row of many is taken to have blocks of one size. */
static double grain_of(const struct hs_profile *profile, const struct hs_sample *row)
{
    uint32_t type = profile->default_type;
    double value = fabs((double)row->values[type]), variance = hs_sample_variance(row, type);
    if (variance == 0 || value == 0)
        return 0;
    double block = 1;
    if (type > 0 && strcmp(profile->types[type].unit, "bytes") == 0 && row->values[type - 1])
        block = value / fabs((double)row->values[type - 1]);
    double weight = row->id ? value : fmin(value, block + variance / value);
    return variance > NEGLIGIBLE * weight * weight ? weight : 0;
}

/* `others` indexes the other profile, if samples match by identity. */
static void add_side(struct sums *sums, const uint32_t *stacks, const struct hs_profile *profile, bool is_new,
                     GHashTable *others, uint32_t other_type)
{
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i], *twin = twin_of(others, row);
        struct sums *sum = &sums[stacks[i]];
        int64_t value = row->values[profile->default_type];
        int64_t *side = is_new ? &sum->values.new : &sum->values.old;
        *side = hs_add(*side, value);
        if (twin && is_new)
            sum->values.survived = hs_add(sum->values.survived, MIN(value, twin->values[other_type]));
        if (twin && twin->values[other_type] == value)
            continue;
        *(is_new ? &sum->new_variance : &sum->old_variance) += hs_sample_variance(row, profile->default_type);
        sum->values.grain = fmax(sum->values.grain, grain_of(profile, row));
    }
}

/* The totals that one process has allocated only grow, so the newer holds all the samples of the older. */
static void derive(struct sums *sum, bool accumulates)
{
    struct hs_change *values = &sum->values;
    values->change = hs_subtract(values->new, values->old);
    values->variance =
        accumulates ? fabs(sum->new_variance - sum->old_variance) : sum->new_variance + sum->old_variance;
}

static void add_change(struct hs_change *sum, const struct hs_change *part)
{
    sum->old = hs_add(sum->old, part->old);
    sum->new = hs_add(sum->new, part->new);
    sum->change = hs_subtract(sum->new, sum->old);
    sum->survived = hs_add(sum->survived, part->survived);
    sum->added = hs_subtract(sum->new, sum->survived);
    sum->freed = hs_subtract(sum->old, sum->survived);
    sum->variance += part->variance;
    sum->grain = fmax(sum->grain, part->grain);
}

static bool represents_better(const struct hs_change *one, const struct hs_change *other, int64_t direction)
{
    if (direction == 0 || one->change == other->change)
        return one->new > other->new;
    return direction > 0 ? one->change > other->change : one->change < other->change;
}

static void make_rows(struct hs_diff *diff, const struct sums *sums)
{
    uint32_t count = hs_stacks_count(diff->stacks);
    g_autoptr(GHashTable) by_site = g_hash_table_new(NULL, NULL);
    g_autofree struct hs_diff_row **row_of_stack = g_new0(struct hs_diff_row *, count + 1);
    diff->rows = g_new0(struct hs_diff_row, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        if (!sums[i].values.old && !sums[i].values.new)
            continue;
        const struct hs_named_stack *stack = hs_stacks_at(diff->stacks, i);
        struct hs_diff_row *row = g_hash_table_lookup(by_site, stack->code);
        if (!row) {
            row = &diff->rows[diff->row_count++];
            row->stack = stack;
            g_hash_table_insert(by_site, (gpointer)stack->code, row);
        }
        row_of_stack[i] = row;
        add_change(&row->values, &sums[i].values);
        add_change(&diff->total, &sums[i].values);
    }
    for (uint32_t i = 0; i < count; i++) {
        struct hs_diff_row *row = row_of_stack[i];
        if (row && represents_better(&sums[i].values, &sums[row->stack->index].values, row->values.change))
            row->stack = hs_stacks_at(diff->stacks, i);
    }
}

/* One block is taken off first: a change comes in whole samples, and a large block that one run missed is no news. */
static bool is_beyond_noise(const struct hs_change *values, double deviations)
{
    return fabs((double)values->change) - values->grain > deviations * sqrt(values->variance);
}

/* Bonferroni's correction, over the rows that have enough samples for chance to flag them. */
static void mark_significant(struct hs_diff *diff)
{
    double least = hs_normal_deviations(FALSE_ALARMS / 2);
    unsigned tests = 0;
    for (uint32_t i = 0; i < diff->row_count; i++) {
        const struct hs_change *values = &diff->rows[i].values;
        double at_stake = fabs((double)values->added) + fabs((double)values->freed);
        tests += values->variance > 0 && at_stake - values->grain > least * sqrt(values->variance);
    }
    double deviations = hs_normal_deviations(FALSE_ALARMS / 2 / MAX(tests, 1));
    for (uint32_t i = 0; i < diff->row_count; i++)
        diff->rows[i].values.significant = is_beyond_noise(&diff->rows[i].values, deviations);
    diff->total.significant = is_beyond_noise(&diff->total, hs_normal_deviations(TOTAL_FALSE_ALARMS / 2));
}

static int by_size_of_change(const void *left, const void *right)
{
    const struct hs_diff_row *first = left, *second = right;
    double one = fabs((double)first->values.change), other = fabs((double)second->values.change);
    if (one != other)
        return one > other ? -1 : 1;
    if (first->values.new != second->values.new)
        return first->values.new > second->values.new ? -1 : 1;
    int order = strcmp(first->stack->site, second->stack->site);
    return order ? order : (first->stack->index > second->stack->index) - (first->stack->index < second->stack->index);
}

struct hs_diff *hs_diff_new(const struct hs_profile *old, const struct hs_profile *new)
{
    struct hs_diff *diff = g_new0(struct hs_diff, 1);
    bool accumulates = is_running_total(old, new);
    diff->by_identity = same_process(old, new) && !accumulates && is_identified(old) && is_identified(new);
    if (!same_process(old, new) || g_strcmp0(hs_profile_fact(old, "elapsed"), hs_profile_fact(new, "elapsed")) != 0) {
        diff->old_unseen = accumulates ? 0 : hs_most_unseen(old);
        diff->new_unseen = hs_most_unseen(new);
    }
    diff->stacks = hs_stacks_new(false);
    g_autofree uint32_t *old_stacks = hs_stacks_add(diff->stacks, old);
    g_autofree uint32_t *new_stacks = hs_stacks_add(diff->stacks, new);

    g_autoptr(GHashTable) old_samples = diff->by_identity ? index_samples(old) : NULL;
    g_autoptr(GHashTable) new_samples = diff->by_identity ? index_samples(new) : NULL;
    g_autofree struct sums *sums = g_new0(struct sums, hs_stacks_count(diff->stacks) + 1);
    add_side(sums, old_stacks, old, false, new_samples, new->default_type);
    add_side(sums, new_stacks, new, true, old_samples, old->default_type);
    for (uint32_t i = 0; i < hs_stacks_count(diff->stacks); i++)
        derive(&sums[i], accumulates);

    make_rows(diff, sums);
    mark_significant(diff);
    qsort(diff->rows, diff->row_count, sizeof *diff->rows, by_size_of_change);
    return diff;
}

void hs_diff_free(struct hs_diff *diff)
{
    if (!diff)
        return;
    hs_stacks_free(diff->stacks);
    g_free(diff->rows);
    g_free(diff);
}

struct hs_interval hs_diff_interval(const struct hs_diff *diff, const struct hs_change *values)
{
    struct hs_interval interval = hs_estimate_interval((struct hs_estimate){values->change, values->variance, 0});
    return interval.low || interval.high ? interval : (struct hs_interval){-diff->old_unseen, diff->new_unseen};
}

bool hs_diff_exceeds(const struct hs_diff *diff, int64_t allowed)
{
    int64_t certain = 0;
    for (uint32_t i = 0; i < diff->row_count; i++)
        if (diff->rows[i].values.significant)
            certain = hs_add(certain, diff->rows[i].values.change);
    return diff->total.change > allowed && (diff->total.significant || certain > allowed);
}

uint32_t hs_diff_find_type(const struct hs_profile *profile, const struct hs_value_type *type)
{
    uint32_t found = hs_profile_find_type(profile, type->name);
    return found != HS_NONE && g_ascii_strcasecmp(profile->types[found].unit, type->unit) == 0 ? found : HS_NONE;
}

char **hs_diff_caveats(const struct hs_profile *old, const struct hs_profile *new)
{
    g_auto(GStrv) old_caveats = hs_profile_caveats(old);
    g_auto(GStrv) new_caveats = hs_profile_caveats(new);
    GPtrArray *sentences = g_ptr_array_new();
    for (char **caveat = old_caveats; *caveat; caveat++) {
        bool on_both = g_strv_contains((const char *const *)new_caveats, *caveat);
        g_ptr_array_add(sentences,
                        g_strdup_printf("Note on %s: %s", on_both ? "both profiles" : "the old profile", *caveat));
    }
    for (char **caveat = new_caveats; *caveat; caveat++)
        if (!g_strv_contains((const char *const *)old_caveats, *caveat))
            g_ptr_array_add(sentences, g_strdup_printf("Note on the new profile: %s", *caveat));
    if (is_running_total(old, new) &&
        (hs_reason_looks_back(hs_profile_reason(old)) || hs_reason_looks_back(hs_profile_reason(new))))
        g_ptr_array_add(sentences, g_strdup("Note: a peak or alloc-failed profile counts all that was allocated until "
                                            "it was written, which is later than the moment that it shows."));
    g_ptr_array_add(sentences, NULL);
    return (char **)g_ptr_array_free(sentences, false);
}

/* A view of `profile` without the rows that `other` has unchanged. Free its `samples`. */
static struct hs_profile without_survivors(const struct hs_profile *profile, const struct hs_profile *other)
{
    bool comparable = same_process(profile, other) && profile->type_count == other->type_count;
    g_autoptr(GHashTable) others = comparable ? index_samples(other) : NULL;
    struct hs_profile view = *profile;
    view.samples = g_new(struct hs_sample, profile->sample_count + 1);
    view.sample_count = 0;
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i], *twin = twin_of(others, row);
        if (!twin || memcmp(twin->values, row->values, profile->type_count * sizeof *row->values) != 0)
            view.samples[view.sample_count++] = *row;
    }
    return view;
}

struct hs_profile *hs_diff_profile(const struct hs_profile *old, const struct hs_profile *new, GError **error)
{
    struct hs_profile freed = without_survivors(old, new), added = without_survivors(new, old);
    struct hs_term terms[] = {{&added, "the new one", false}, {&freed, "the old one", true}};
    struct hs_profile *difference = hs_profile_sum(terms, G_N_ELEMENTS(terms), error);
    g_free(freed.samples);
    g_free(added.samples);
    return difference;
}
