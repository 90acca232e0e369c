/* One view of one process, reduced to what the rule needs: each sample once, and all levels, on HS_TICKS equal ticks.
 * Use: add profiles in any order, finish, then read. Times are seconds since the history began. */
#ifndef HS_ANALYSIS_VERDICT_TIMELINE_H
#define HS_ANALYSIS_VERDICT_TIMELINE_H

#include "exporter/analysis/coverage.h"
#include "exporter/analysis/site/stacks.h"
#include "exporter/analysis/verdict/rule.h"
#include "exporter/profile/reason.h"

/* The samples of one stack. */
struct hs_holding {
    const struct hs_named_stack *stack;
    const struct hs_span *spans;
    size_t span_count;
    double allocated; /* in the whole life of the process */
    double held;      /* of that, at the end */
    bool is_threads;  /* its blocks are the stacks of threads */
    bool is_backing;  /* its blocks are mappings that an allocator or a runtime hands out in pieces */
    /* Set by the search: its blocks count towards the growth that bears the name of `charged_to`. */
    bool is_charged;
    const struct hs_code *charged_to;
};

struct hs_timeline {
    GArray *holdings; /* struct hs_holding */
    GArray *spans;    /* struct hs_span: those of all holdings */
    double seconds;   /* of the last profile that is judged, which is not one of a teardown */
    double busy;      /* what the ticks divide: `seconds`, less an idle tail. The last tick shows that profile */
    bool is_seen[HS_TICKS + 1];
    bool is_watched;   /* its profiles began early enough to see old blocks go */
    bool lacks_births; /* a profile had merged its rows */
    bool is_torn_down; /* later profiles were left out */
    double interval;   /* the widest gap between samples, in bytes */
    double highest;    /* of the live total */

    double trail[HS_TICKS + 1]; /* the live total, also at the times between profiles */
    double work[HS_TICKS + 1];  /* the samples taken so far, which measure the load */
    bool has_rss;               /* often enough to judge it */
    double rss[HS_TICKS + 1], parts[HS_PART_COUNT][HS_TICKS + 1];

    /* Only for a process that was attached to: by view, the size of all the memory that could hold that view's blocks,
     * new or old. Its ticks divide `seconds`, which is 0 if it was not measured twice. */
    bool is_attached;
    struct hs_footprint {
        double level[HS_TICKS + 1], seconds;
    } footprints[HS_VIEW_COUNT];
    double earlier; /* the footprint of the heaps when heapsip attached; 0 if unknown */

    /* From the newest profile. */
    struct hs_coverage coverage;
    struct hs_part_words words[HS_PART_COUNT];
    int64_t memory_limit, memory_used, mapped; /* 0 if unknown */
    const char *unsampled; /* advice, if it has a heap that heapsip knows of and does not sample; else NULL */
    char **caveats;

    struct hs_timeline_draft *draft;
};

/* `stacks` serves all timelines of a service, and outlives them. The history begins `origin` seconds after the process
 * did; blocks from before then count as inherited. */
struct hs_timeline *hs_timeline_new(struct hs_stacks *stacks, double origin);
void hs_timeline_free(struct hs_timeline *timeline);

/* Ignores a profile without inuse_space. */
void hs_timeline_add(struct hs_timeline *timeline, const struct hs_profile *profile);
void hs_timeline_finish(struct hs_timeline *timeline);

static inline const struct hs_holding *hs_timeline_holding(const struct hs_timeline *timeline, guint index)
{
    return &g_array_index(timeline->holdings, struct hs_holding, index);
}

#endif
