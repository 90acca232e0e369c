/* The one rule that tells a leak: the floor of a curve rises in each of three windows, significantly, and does not
 * fade. It knows nothing of profiles, sites or processes. docs/verdict.md gives the reasons, and thresholds.h the
 * numbers. */
#ifndef HS_ANALYSIS_VERDICT_RULE_H
#define HS_ANALYSIS_VERDICT_RULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "exporter/analysis/verdict/thresholds.h"

enum { HS_WINDOWS = 3, HS_WARM_UP_TICK = (int)(HS_WARM_UP * HS_TICKS) };

/* One sampled block. At each age it counts at the ticks from `from` up to, but without, `until`. */
struct hs_span {
    float weight, variance;
    uint8_t from[HS_AGES], until;
    bool is_inherited;
};

/* The bytes of at least one age, at the ticks 0 to HS_TICKS. */
struct hs_curve {
    double level[HS_TICKS + 1];
    const bool *is_seen; /* by tick: a profile shows that level, which otherwise may be too high; NULL for all */
    const double *work;  /* by tick: the work done so far, in any unit; NULL if the load is not to count */
    const struct hs_span *spans; /* the samples whose error the levels carry */
    size_t span_count;
    unsigned age; /* an index into `from` */
};

enum hs_pattern {
    HS_PATTERN_NONE,
    HS_PATTERN_RECENT, /* it grows, but since too lately or too unevenly to tell */
    HS_PATTERN_RISES,  /* a leak */
    HS_PATTERN_BUFFER, /* a leak: one block that is replaced by ever larger ones */
};

/* How a curve's floor rose from the tick `start` to the end. */
struct hs_growth {
    enum hs_pattern pattern;
    unsigned age, start;
    double bytes, variance;
    double windows[HS_WINDOWS];
    bool is_even; /* it is not made of a few steps */
};

/* What a leak must reach. */
struct hs_bar {
    double deviations, bytes;
    double seconds; /* the length of the history */
};

struct hs_curve hs_curve_of(const struct hs_span *spans, size_t count, unsigned age, const bool *is_seen);
struct hs_curve hs_curve_at_age(const struct hs_curve *curve, unsigned age);
/* For levels that were measured. */
struct hs_curve hs_curve_of_levels(const double *level, const bool *is_seen);

/* The tick at which that window begins, of those from `start` to the end. */
unsigned hs_window_edge(unsigned start, unsigned window);
bool hs_reaches(double bytes, double variance, struct hs_bar bar);
/* The bytes that a steady leak must add in a whole history, to be found 19 times in 20 at that sampling interval. */
double hs_visible_pace(double interval, struct hs_bar bar);

/* The rise from `start` to the end, with no judgement. */
struct hs_growth hs_measure(const struct hs_curve *curve, unsigned start);

/* Judges one group by its curves at the first `ages` ages. It `is_blind` if it frees much, and no early profile saw
 * what: then its curves show only the survivors. */
struct hs_growth hs_judge(const struct hs_curve *curves, unsigned ages, bool is_blind, struct hs_bar bar);

/* Judges the curve of one reallocated block, which last grew by `factor` at the tick `replaced`. */
struct hs_growth hs_judge_buffer(const struct hs_curve *curve, double replaced, double factor, struct hs_bar bar);

/* Whether the process made that block, and has it at the end. */
static inline bool hs_is_held(const struct hs_span *span)
{
    return span->until > HS_TICKS && span->from[0] <= HS_TICKS && !span->is_inherited;
}

static inline bool hs_is_leak(const struct hs_growth *growth)
{
    return growth->pattern >= HS_PATTERN_RISES;
}

/* The bytes that this growth adds in a whole history. */
static inline double hs_pace(const struct hs_growth *growth)
{
    return growth->bytes * HS_TICKS / (HS_TICKS - growth->start);
}

#endif
