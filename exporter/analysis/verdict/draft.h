/* What timeline.c gathers from the profiles of a process, until ending.c and ticks.c make a timeline of it. */
#ifndef HS_ANALYSIS_VERDICT_DRAFT_H
#define HS_ANALYSIS_VERDICT_DRAFT_H

#include <math.h>

#include "exporter/analysis/verdict/timeline.h"

struct point {
    double seconds, bytes;
};

struct moment {
    double seconds, bytes;
    enum hs_reason reason;
    struct hs_coverage coverage;
    double own; /* `bytes`, less those that it inherited in a fork */
};

struct life {
    double born, first_seen, last_seen;
    float weight, variance;
    uint32_t stack;
};

struct hs_timeline_draft {
    struct hs_stacks *stacks;
    double origin, newest;
    GArray *moments, *lives, *trail;
    GHashTable *known;            /* a sample's identity -> its index in `lives` + 1 */
    GHashTable *holdings;         /* a stack's index -> struct hs_holding */
    GArray *work;                 /* struct point: by that time, the process had taken `bytes` samples */
    double samples;               /* in all */
    GArray *sizes[HS_VIEW_COUNT]; /* struct point: readings of the footprints */
};

#define ITEMS(array, type) ((type *)(void *)(array)->data)

/* Leaves out the moments of a teardown, and sets `seconds`, `busy`, `highest` and `coverage`. They must be in order. */
void hs_find_end(struct hs_timeline *timeline);
/* Then sets all that goes by ticks. */
void hs_make_ticks(struct hs_timeline *timeline);

static inline void add_point(GArray *points, double seconds, double bytes)
{
    g_array_append_vals(points, &(struct point){seconds, bytes}, 1);
}

/* For any struct that begins with its time. */
static inline int by_time(gconstpointer left, gconstpointer right)
{
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

static inline double samples_by(const struct hs_timeline_draft *draft, double seconds)
{
    double samples = 0;
    for (guint i = 0; i < draft->work->len; i++)
        if (ITEMS(draft->work, struct point)[i].seconds <= seconds)
            samples = fmax(samples, ITEMS(draft->work, struct point)[i].bytes);
    return samples;
}

#endif
