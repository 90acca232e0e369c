#include "exporter/profile/variance.h"

#include <math.h>
#include <string.h>

static void assume_for_pair(struct hs_profile *profile, const char *objects_name, const char *space_name)
{
    uint32_t objects = hs_profile_find_type(profile, objects_name), space = hs_profile_find_type(profile, space_name);
    for (uint32_t i = 0; objects != HS_NONE && space != HS_NONE && i < profile->sample_count; i++) {
        struct hs_sample *row = &profile->samples[i];
        double count = fabs((double)row->values[objects]), bytes = fabs((double)row->values[space]);
        if (count == 0 || bytes == 0 || strcmp(row->heap, "mmap") == 0)
            continue;
        double size = bytes / count, odds_of_a_miss = 1 / expm1(size / (double)profile->period);
        hs_sample_set_variance(profile, row, objects, count * odds_of_a_miss);
        hs_sample_set_variance(profile, row, space, bytes * size * odds_of_a_miss);
    }
}

void hs_profile_assume_variances(struct hs_profile *profile)
{
    if (profile->period <= 1 || strcmp(profile->period_type.unit, "bytes") != 0)
        return;
    for (uint32_t i = 0; i < profile->sample_count; i++)
        if (profile->samples[i].variances || profile->samples[i].id)
            return;
    assume_for_pair(profile, "alloc_objects", "alloc_space");
    assume_for_pair(profile, "inuse_objects", "inuse_space");
    assume_for_pair(profile, "objects", "space");
}
