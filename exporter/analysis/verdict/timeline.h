/* The profiles of one process, reduced to what a leak verdict needs: each sample once, with the moments that saw it.
 * Use: add profiles in any order, finish, then read. Times are seconds since the process began. */
#ifndef HS_ANALYSIS_VERDICT_TIMELINE_H
#define HS_ANALYSIS_VERDICT_TIMELINE_H

#include "exporter/analysis/site/stacks.h"

enum { HS_MOST_MOMENTS = 40 };

struct hs_moment {
    double seconds;
    char reason[16];
    int64_t live_bytes, rss;
};

struct hs_life {
    uint64_t id;
    double born; /* negative if inherited */
    double weight, variance;
    double first_seen, last_seen;
    uint32_t stack;
};

/* What a stack allocated in the whole history. */
struct hs_turnover {
    double bytes, objects;
};

struct hs_point {
    double seconds, bytes;
};

struct hs_timeline {
    struct hs_stacks *stacks;
    GArray *moments;     /* struct hs_moment, in order of time */
    GArray *lives;       /* struct hs_life */
    GArray *turnovers;   /* struct hs_turnover, by stack */
    GArray *trail;       /* struct hs_point: the live total, in order of time; may be empty */
    double end;          /* of the last moment */
    double busy_until;   /* the process allocated next to nothing after this */
    double judged_until; /* `end`, less an idle tail that is short enough to say nothing */
    bool ended;          /* the last moment is a `final` profile */
    /* From the last moment; 0 if unknown. */
    int64_t samples, memory_limit, memory_used;
    int64_t mapped, most_resident; /* of direct mappings: their size, and how much of RSS they can be */
    char **caveats;
    const char *unseen; /* advice, if most of RSS is unseen and the heap was never that large; else NULL */
    GHashTable *known;  /* id -> index in `lives` + 1 */
};

struct hs_timeline *hs_timeline_new(void);
void hs_timeline_free(struct hs_timeline *timeline);
typedef struct hs_timeline hs_timeline; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_timeline, hs_timeline_free)

/* Ignores a profile without inuse_space, and any after the first HS_MOST_MOMENTS. */
void hs_timeline_add(struct hs_timeline *timeline, const struct hs_profile *profile);
void hs_timeline_finish(struct hs_timeline *timeline);

static inline const struct hs_moment *hs_timeline_moment(const struct hs_timeline *timeline, guint index)
{
    return &g_array_index(timeline->moments, struct hs_moment, index);
}

static inline bool hs_life_seen_at(const struct hs_life *life, double seconds)
{
    return life->first_seen <= seconds && seconds <= life->last_seen;
}

/* Adds the life's weight to `levels` at each moment that saw it. */
void hs_timeline_add_level(const struct hs_timeline *timeline, const struct hs_life *life, double *levels);

#endif
