/* Judges how a group of stacks behaved over a timeline. docs/commands.md gives the rules and their reasons.
 * Successive profiles share their samples, so nothing here regresses over them: the evidence is when the survivors
 * were born, and which samples came and went. */
#ifndef HS_ANALYSIS_VERDICT_TREND_H
#define HS_ANALYSIS_VERDICT_TREND_H

#include "exporter/analysis/verdict/timeline.h"

/* Seconds. Every program grows in its first. */
#define HS_SHORTEST_HISTORY 1.0

struct hs_group {
    const struct hs_timeline *timeline;
    const struct hs_life *const *lives; /* in order of birth */
    size_t life_count;
    struct hs_turnover turnover;
    double levels[HS_MOST_MOMENTS]; /* live bytes at each moment */
    bool is_copied; /* by a collector that moves it, so that a level may be HS_COPYING_FACTOR times what lasts */
};

/* The old heap, its copy and the room to grow. */
#define HS_COPYING_FACTOR 3.5

enum hs_pattern {
    HS_PATTERN_NONE,     /* too little to say anything */
    HS_PATTERN_PILES_UP, /* a leak: blocks of all ages survive */
    HS_PATTERN_CLIMBS,   /* a leak: its blocks are replaced, but its level only rises */
    HS_PATTERN_UNPROVEN, /* might be either of those */
    HS_PATTERN_RECENT,   /* began to grow late */
    HS_PATTERN_STOPPED,  /* a warm-up that is over */
    HS_PATTERN_SLOWING,  /* a warm-up that is fading */
    HS_PATTERN_SPIKE,
    HS_PATTERN_TURNS_OVER, /* a ring, a pool, a sawtooth or garbage */
};

struct hs_trend {
    enum hs_pattern pattern;
    guint moment;                     /* that was judged: the last, the last before a teardown, or a spike's height */
    double bytes;                     /* live then */
    double start, end;                /* of the growth */
    double thirds[3];                 /* of `bytes`, by birth between `start` and `end` */
    double first_bytes;               /* HS_PATTERN_CLIMBS: the level at `start` */
    double rate, rate_low, rate_high; /* bytes a second */
    bool from_ages_alone;             /* no earlier profile could confirm it */
    bool testable;                    /* it had samples enough that chance could have made it a leak */
};

/* A leak must grow by `deviations` standard deviations. */
struct hs_trend hs_trend_of(const struct hs_group *group, double deviations);

static inline bool hs_trend_is_leak(const struct hs_trend *trend)
{
    return trend->pattern == HS_PATTERN_PILES_UP || trend->pattern == HS_PATTERN_CLIMBS;
}

#endif
