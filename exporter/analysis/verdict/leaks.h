/* The leak verdict on one process. docs/commands.md gives the rules.
 * Ownership: a verdict owns all that it points to. Its texts are valid UTF-8, but not yet printable.
 * Threads:   any; calls share nothing.
 * Cost:      reads at most 40 profiles of each view, however long the history. */
#ifndef HS_ANALYSIS_VERDICT_LEAKS_H
#define HS_ANALYSIS_VERDICT_LEAKS_H

#include "exporter/base/error.h"
#include "exporter/profile/filter.h"

enum hs_finding_kind {
    HS_FINDING_LEAK,
    HS_FINDING_TOO_SHORT, /* it grows, but the history cannot tell whether that will go on */
    HS_FINDING_WARM_UP,   /* it grew, then levelled off */
    HS_FINDING_SPIKE,     /* it held much more for a while */
    HS_FINDING_STEADY,    /* it is large, but freed as fast as it is allocated */
};

/* The stacks of one site that behave alike. */
struct hs_finding {
    enum hs_finding_kind kind;
    const char *site;
    const char *file; /* "" if unknown */
    int64_t line;     /* 0 if unknown */
    const char *heap;
    const char *const *stack; /* the largest of them: names, outermost first, then NULL */
    uint32_t stack_count;
    int64_t bytes;                                /* at the end; for a spike, at its height */
    double resident_share;                        /* 1, unless it is mappings that are mostly untouched */
    double bytes_per_second, rate_low, rate_high; /* with a 95% interval; for a leak or one too short to tell */
    const char *evidence;                         /* a sentence or two */
};

/* A profile that was read. */
struct hs_verdict_moment {
    double seconds; /* since the process began */
    const char *reason;
    int64_t live_bytes;
    int64_t rss; /* 0 if unknown */
};

struct hs_site_series {
    const char *site;
    const int64_t *bytes; /* live, at each moment */
};

struct hs_verdict {
    struct hs_finding *findings; /* by kind, then most resident first: the first `leak_count` are the leaks */
    uint32_t finding_count, leak_count;
    bool too_short;           /* there is no leak, but one could not have shown yet */
    const char *headline;     /* the verdict in one sentence */
    const char *unseen;       /* advice, if there is no leak but most of RSS is unseen; else NULL */
    double bytes_per_second;  /* of all leaks */
    int64_t memory_limit;     /* 0 if unknown */
    double seconds_to_limit;  /* from the last profile, at the resident part of that rate; negative if unknown */
    bool ended;               /* the last profile is a `final` one */
    const char *const *notes; /* the last profile's caveats, then NULL */

    /* The timeline of the heaps, or of the mmap view if the filter asks for that. */
    struct hs_verdict_moment *moments; /* in order of time */
    uint32_t moment_count;
    struct hs_site_series *series; /* the sites that were ever largest, largest first; at most 32 */
    uint32_t series_count;

    struct hs_profile *storage;
};

/* Judges the heaps and the direct mappings in the folder of one process (see hs_history_folder). `filter` may be NULL.
 * Unless `quiet`, it shows progress on a terminal and names damaged files on stderr. */
struct hs_verdict *hs_verdict_of_folder(const char *folder, const struct hs_filter *filter, bool quiet, GError **error);

struct hs_timeline;
/* The same for finished timelines. `mappings`, which may be NULL, adds its leaks, less the backing of heaps. */
struct hs_verdict *hs_verdict_of_timelines(const struct hs_timeline *shown, const struct hs_timeline *mappings);

void hs_verdict_free(struct hs_verdict *verdict);
typedef struct hs_verdict hs_verdict; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_verdict, hs_verdict_free)

/* "leak", "too-short", "warm-up", "spike" or "steady". */
const char *hs_finding_kind_name(enum hs_finding_kind kind);

/* "store_session (cache.c:42)". Free with g_free. */
char *hs_finding_name(const struct hs_finding *finding);
/* A sentence on when the memory limit is reached, or NULL if that is unknown. Free with g_free. */
char *hs_verdict_limit(const struct hs_verdict *verdict);

/* A few printable lines, without newlines, for the summary of a run: the headline, further leaks, the time to the
 * limit, and what is unseen. Free with g_strfreev. */
char **hs_verdict_summary(const struct hs_verdict *verdict);

#endif
