/* Profiles made from other profiles. A result is new, shares nothing with its inputs, and holds only the locations
 * and functions that its rows use. Merged rows lose their sample's identity and all `heapsip.*` labels; their
 * variances add up; rows that come to nothing are left out. */
#ifndef HS_PROFILE_MERGE_H
#define HS_PROFILE_MERGE_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

struct hs_term {
    const struct hs_profile *profile;
    const char *name; /* for errors */
    bool subtract;
};

/* The sum of one or more terms, with a row for each stack, heap, block size and set of labels. It has the types that
 * all terms share, by name and unit, and fails if there are none or a total is too large. Facts describe one moment of
 * one process, so only a single term's are kept. */
struct hs_profile *hs_profile_sum(const struct hs_term *terms, size_t count, GError **error);

/* The same profile, facts too, with a row for each stack, heap and set of labels. */
struct hs_profile *hs_profile_merge_rows(const struct hs_profile *profile);

/* These stop at the ends of the range: values come from files. */
static inline int64_t hs_add(int64_t left, int64_t right)
{
    int64_t sum;
    return !__builtin_add_overflow(left, right, &sum) ? sum : right < 0 ? INT64_MIN : INT64_MAX;
}

static inline int64_t hs_subtract(int64_t left, int64_t right)
{
    int64_t difference;
    return !__builtin_sub_overflow(left, right, &difference) ? difference : right < 0 ? INT64_MAX : INT64_MIN;
}

#endif
