/* Makes a profile smaller, and keeps its totals. */
#ifndef HS_PROFILE_FOLD_H
#define HS_PROFILE_FOLD_H

#include "exporter/profile/profile.h"

#define HS_OTHER_STACKS "[other stacks]"

/* Puts the largest rows first, by their share of any type that counts bytes, or else of the default type. */
void hs_profile_sort_rows(struct hs_profile *profile);
/* Gives the rows from `first` on the stack `[other stacks]`, and no labels, so that they merge. */
void hs_profile_fold_rows(struct hs_profile *profile, uint32_t first);

#endif
