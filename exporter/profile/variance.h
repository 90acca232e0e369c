/* Error bars for sampled heap profiles that carry none: those of other producers, and scrapes. */
#ifndef HS_PROFILE_VARIANCE_H
#define HS_PROFILE_VARIANCE_H

#include "exporter/profile/profile.h"

/* Derives variances from the period, taking each row's blocks to be of one size. Does nothing to a profile that has
 * variances or identities, or that was not sampled by bytes. */
void hs_profile_assume_variances(struct hs_profile *profile);

#endif
