/* Finds the groups of stacks that leak, and the other groups that are large enough to ask about.
 * A site may leak through many stacks, each too small to show, or through one caller among innocent ones. So its
 * stacks form a tree, split by line and then by each caller outwards, and every branch is judged, leaves first. */
#ifndef HS_ANALYSIS_VERDICT_SUSPECTS_H
#define HS_ANALYSIS_VERDICT_SUSPECTS_H

#include "exporter/analysis/verdict/trend.h"

struct hs_suspect {
    struct hs_trend trend;
    const struct hs_named_stack *largest; /* belongs to the timeline */
    uint32_t stack_count;
    struct hs_turnover turnover;
    double last_bytes; /* at the timeline's last moment */
};

/* An array of struct hs_suspect: for each site and heap, at most one for its leaking stacks and one for the rest.
 * Mappings that back a heap are left out, unless `with_backing`. */
GArray *hs_find_suspects(const struct hs_timeline *timeline, bool with_backing);

#endif
