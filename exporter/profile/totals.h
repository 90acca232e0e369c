/* Sums over all rows of a profile. */
#ifndef HS_PROFILE_TOTALS_H
#define HS_PROFILE_TOTALS_H

#include "exporter/profile/merge.h"

static inline int64_t hs_profile_total(const struct hs_profile *profile, uint32_t type)
{
    int64_t total = 0;
    for (uint32_t i = 0; i < profile->sample_count; i++)
        total = hs_add(total, profile->samples[i].values[type]);
    return total;
}

/* Adds the values without their signs to `sum`, and stops once that is above INT64_MAX. While it is not, no sum of any
 * of them can overflow. */
static inline uint64_t hs_profile_add_magnitudes(uint64_t sum, const struct hs_profile *profile, uint32_t type)
{
    for (uint32_t i = 0; i < profile->sample_count && sum <= INT64_MAX; i++) {
        int64_t value = profile->samples[i].values[type];
        sum += value < 0 ? -(uint64_t)value : (uint64_t)value;
    }
    return sum;
}

/* 0 if the profile has no inuse_space. */
static inline int64_t hs_profile_live_bytes(const struct hs_profile *profile)
{
    uint32_t type = hs_profile_find_type(profile, "inuse_space");
    return type == HS_NONE ? 0 : hs_profile_total(profile, type);
}

#endif
