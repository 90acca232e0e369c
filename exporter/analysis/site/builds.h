/* In a stripped program a function is known by its offset, and every rebuild moves the offsets. */
#ifndef HS_ANALYSIS_SITE_BUILDS_H
#define HS_ANALYSIS_SITE_BUILDS_H

#include "exporter/profile/profile.h"

/* Finds which unnamed functions of `old` are which of `new`, and renames them as `new` has them. Modules with one build
 * id in both are left alone. Gives the number of functions whose offset changed. */
uint32_t hs_match_builds(struct hs_profile *old, const struct hs_profile *new);

#endif
