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

/* Removes the rows that do not pass. `filter` may be NULL. */
void hs_profile_filter(struct hs_profile *profile, const struct hs_filter *filter);

static inline const char *hs_sample_heap(const struct hs_sample *sample)
{
    return *sample->heap ? sample->heap : "malloc";
}

#endif
