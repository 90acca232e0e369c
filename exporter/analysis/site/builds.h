/* In a stripped program a function is known by its offset, and every rebuild moves the offsets. */
#ifndef HS_ANALYSIS_SITE_BUILDS_H
#define HS_ANALYSIS_SITE_BUILDS_H

#include "exporter/profile/profile.h"

/* Pairs the unnamed functions of each profile with functions of the other, and gives each pair one name: a real one if
 * either has it, and otherwise the new offset. Modules with one build id in both are left alone. Gives true if that
 * changed any name. */
bool hs_match_builds(struct hs_profile *old, struct hs_profile *new);

#endif
