/* The first kind of evidence for a leak: survivors of every age, and more old blocks added than freed. */
#ifndef HS_ANALYSIS_VERDICT_BIRTHS_H
#define HS_ANALYSIS_VERDICT_BIRTHS_H

#include "exporter/analysis/verdict/trend.h"

/* Takes a trend with its `moment`, `bytes`, `start` and `end`, and fills in the rest. The pattern becomes PILES_UP,
 * UNPROVEN, STOPPED, SLOWING or TURNS_OVER, or RECENT where the older thirds of that time left no survivors. */
void hs_judge_births(const struct hs_group *group, double deviations, struct hs_trend *trend);

/* Whether the group has freed little, next to what it holds in the trend's moment. */
bool hs_frees_little(const struct hs_group *group, const struct hs_trend *trend);

#endif
