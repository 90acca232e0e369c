#include "exporter/profile/fold.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct scale {
    uint32_t type_count;
    double *totals; /* infinite for a type that does not count */
};

/* Bytes in use and bytes allocated differ by orders of magnitude, so a row counts by its largest share. */
static double share_of(const struct hs_sample *row, const struct scale *scale)
{
    double share = 0;
    for (uint32_t type = 0; type < scale->type_count; type++)
        share = fmax(share, fabs((double)row->values[type]) / scale->totals[type]);
    return share;
}

static int largest_first(const void *left, const void *right, void *scale)
{
    double first = share_of(left, scale), second = share_of(right, scale);
    return (first < second) - (first > second);
}

void hs_profile_sort_rows(struct hs_profile *profile)
{
    g_autofree double *totals = g_new(double, profile->type_count);
    for (uint32_t type = 0; type < profile->type_count; type++) {
        totals[type] = type == profile->default_type || strcmp(profile->types[type].unit, "bytes") == 0 ? 1 : INFINITY;
        for (uint32_t i = 0; i < profile->sample_count; i++)
            totals[type] += fabs((double)profile->samples[i].values[type]);
    }
    if (profile->sample_count)
        qsort_r(profile->samples, profile->sample_count, sizeof *profile->samples, largest_first,
                &(struct scale){profile->type_count, totals});
}

void hs_profile_fold_rows(struct hs_profile *profile, uint32_t first)
{
    uint32_t location = hs_profile_named_location(profile, HS_OTHER_STACKS, NULL, 0);
    const uint32_t *stack = hs_profile_add_stack(profile, &location, 1);
    for (uint32_t i = first; i < profile->sample_count; i++) {
        profile->samples[i].stack = stack;
        profile->samples[i].depth = 1;
        profile->samples[i].label_count = 0;
    }
}
