/* The second kind of evidence for a leak: a level that only rises. It is for groups whose blocks always look young,
 * such as a buffer that grows by realloc, or a queue whose reader falls behind. */
#ifndef HS_ANALYSIS_VERDICT_CLIMB_H
#define HS_ANALYSIS_VERDICT_CLIMB_H

#include "exporter/analysis/verdict/trend.h"

enum { HS_FEWEST_BUFFER_POINTS = 5 };
#define HS_LEAST_CLIMB 4e6

/* Takes a trend with its `moment` and `bytes`. If the group climbs, makes it HS_PATTERN_CLIMBS and gives true. */
bool hs_judge_climb(const struct hs_group *group, double deviations, struct hs_trend *trend);

#endif
