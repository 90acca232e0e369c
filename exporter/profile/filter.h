/* Chooses rows by heap and by the names in their stacks. */
#ifndef HS_PROFILE_FILTER_H
#define HS_PROFILE_FILTER_H

#include "exporter/profile/profile.h"

/* A member that is NULL lets every row pass. Patterns match anywhere in a frame's function, file or module. */
struct hs_filter {
    const char *heap; /* rows that name no heap count as `malloc` */
    GRegex *focus;    /* some frame must match */
    GRegex *ignore;   /* no frame may match */
};

static inline bool hs_filter_is_set(const struct hs_filter *filter)
{
    return filter && (filter->heap || filter->focus || filter->ignore);
}

/* Moves the rows that do not pass to `filtered`. `filter` may be NULL. */
void hs_profile_filter(struct hs_profile *profile, const struct hs_filter *filter);

/* The rows that passed, then those that did not; NULL past the last. */
static inline const struct hs_sample *hs_any_row(const struct hs_profile *profile, size_t index)
{
    if (index < profile->sample_count)
        return &profile->samples[index];
    index -= profile->sample_count;
    return index < profile->filtered_count ? &profile->filtered[index] : NULL;
}

static inline const char *hs_sample_heap(const struct hs_sample *sample)
{
    return *sample->heap ? sample->heap : "malloc";
}

#endif
