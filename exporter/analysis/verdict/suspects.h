/* Applies the rule to what some processes hold: to each site, to its stacks, to their callers, and to the parts of RSS.
 * Processes are pooled tick by tick, which is by their own age if their lives are about as long. */
#ifndef HS_ANALYSIS_VERDICT_SUSPECTS_H
#define HS_ANALYSIS_VERDICT_SUSPECTS_H

#include "exporter/analysis/verdict/timeline.h"
#include "exporter/profile/reason.h"

enum hs_finding_kind {
    HS_FINDING_LEAK,
    HS_FINDING_UNEXPLAINED, /* a part of RSS leaks */
    HS_FINDING_TOO_SHORT,   /* it grows, but the history cannot tell whether that will go on */
    HS_FINDING_WARM_UP,     /* it grew, then levelled off */
    HS_FINDING_SPIKE,       /* it held much more for a while */
    HS_FINDING_STEADY,      /* it is large, but freed as fast as it is allocated */
    HS_FINDING_HARMLESS,    /* a part of RSS grows that is no alarm, such as an allocator's free memory */
};

/* After attaching, a site seems to grow also if it replaces blocks from before, whose frees are unseen. */
enum hs_past {
    HS_PAST_NO_PART,    /* the process grows with it, or was watched from its start */
    HS_PAST_REPLACED,   /* the process does not grow with it */
    HS_PAST_PARTLY,     /* the process grows more slowly, and that is the rate that it is given */
    HS_PAST_DOUBTFUL,   /* the process grows by less than this site, and others like it, do */
    HS_PAST_UNMEASURED, /* the size of the process is unknown */
};

/* Why growth that looks just like a leak is only HS_FINDING_TOO_SHORT. */
enum hs_doubt {
    HS_DOUBT_NONE,
    HS_DOUBT_BRIEF_LIVES, /* none of the processes lived for HS_SHORTEST_HISTORY */
    HS_DOUBT_BRIEF_WORK,  /* it kept pace with the work, but the process was idle for most of its life */
};

/* What one process shows of a site, or of a part of RSS. */
struct hs_suspect {
    enum hs_finding_kind kind;
    guint process; /* its index in the service */
    enum hs_view view;
    const struct hs_timeline *timeline;
    enum hs_part_kind part;               /* HS_PART_COUNT for a site */
    const struct hs_code *code;           /* the site; NULL for a part, or for stacks with no common caller */
    const struct hs_named_stack *largest; /* NULL for a part */
    uint32_t stack_count, site_count;     /* a caller stands for several sites */
    uint32_t threads;                     /* if the blocks are their stacks */
    struct hs_growth growth;
    double rate, deviation; /* bytes a second */
    double bytes;           /* at the end, without inherited blocks; for a spike, at its height */
    double last_bytes, allocated;
    unsigned tick; /* of a warm-up's end, or a spike's height */
    enum hs_past past;
    enum hs_doubt doubt;
    bool is_handover; /* it grows only as other blocks go */
    bool is_pooled;   /* it is too small to tell but beside its peers */
    bool is_passing;  /* it grew like a leak, in a short-lived process */
    bool is_newborn;  /* it grows only in processes that have just begun, as all do */
    bool is_youthful; /* it grew like a leak, but no more than in an older process that stopped there */
    bool is_fixed;    /* it is a leak that a later run does not have */
};

/* One view of one process. */
struct hs_subject {
    guint process;
    enum hs_view view;
    const struct hs_timeline *timeline;
};

/* How many sites and parts of RSS could raise a false alarm. */
unsigned hs_count_tests(const struct hs_timeline *timeline);

/* Appends the struct hs_suspect of these peers: first what they show together, then what each shows alone. Mappings
 * that back a heap are left out, unless `with_backing`. */
void hs_find_suspects(const struct hs_subject *peers, guint count, double deviations, bool with_backing,
                      GArray *suspects);

/* Appends the parts of RSS that grow. The process's leaks account for `explained` bytes a second. */
void hs_find_growing_parts(struct hs_subject subject, double deviations, double explained, GArray *suspects);

/* What another process has in the place of a suspect. */
struct hs_counterpart {
    double highest, pace;
    bool is_present; /* it allocated there */
};
struct hs_counterpart hs_counterpart_of(const struct hs_suspect *suspect, const struct hs_timeline *timeline);

struct hs_bar hs_bar_of(const struct hs_timeline *timeline, double deviations);

#endif
