/* The leak verdict on a service. docs/verdict.md gives the rules.
 * Ownership: a verdict owns all that it points to. Its texts are valid UTF-8, but not yet printable.
 * Threads:   any; calls share nothing.
 * Cost:      reads 6 to 40 profiles of each view of each process, however long the history. */
#ifndef HS_ANALYSIS_VERDICT_LEAKS_H
#define HS_ANALYSIS_VERDICT_LEAKS_H

#include "exporter/analysis/verdict/handler.h"
#include "exporter/analysis/verdict/trial.h"
#include "exporter/store/held.h"

/* In order of gravity. */
enum hs_answer { HS_ANSWER_LEAK, HS_ANSWER_UNEXPLAINED, HS_ANSWER_TOO_SHORT, HS_ANSWER_NO_LEAK, HS_ANSWER_COUNT };

/* What the processes of a service show of one site, or of one part of RSS. */
struct hs_finding {
    enum hs_finding_kind kind;
    const struct hs_code *code;         /* of the site; NULL if there is no such function */
    const char *site;                   /* for a part of RSS, where it lies */
    const char *file;                   /* "" if unknown */
    int64_t line;                       /* 0 if unknown */
    const char *heap;                   /* for a part of RSS, its name */
    const struct hs_named_stack *stack; /* the largest; NULL for a part of RSS */
    uint32_t site_depth;                /* the site is its frames[site_depth - 1] */
    uint32_t stack_count, threads;
    const uint32_t *charged; /* of a leak: the indexes of its stacks, which may be only some of its site's */
    uint32_t charged_count;
    const int *pids; /* of the processes that show it */
    uint32_t pid_count;
    const char *who; /* "3 of 8 workers"; "" in a service of one process */

    /* Sums over those that ran together. */
    int64_t bytes;                                /* at the end; for a spike, at its height */
    double bytes_per_second, rate_low, rate_high; /* with a 95% interval; 0 unless it grows */

    enum hs_past past;
    enum hs_doubt doubt;
    double resident_share;                 /* 1, unless it is mappings that are mostly untouched */
    const char *evidence;                  /* sentences */
    const char *advice;                    /* for a part of RSS: the next thing to try */
    const struct hs_stored_owner *held_by; /* of a leak, if --holders found one */
    struct hs_handler handler;             /* of a leak */
    guint process;                         /* the one that the evidence speaks of */
};

struct hs_findings {
    const struct hs_finding *items; /* by kind, then most resident first */
    uint32_t count;
};

struct hs_judged_process {
    const struct hs_stored_process *stored;
    enum hs_answer answer;
    double leak_rate, unexplained_rate; /* bytes a second */
    bool is_fixed;                      /* its alarm is one of `earlier` */
};

struct hs_verdict {
    enum hs_answer answer;
    const char *headline; /* the verdict in one sentence */
    struct hs_findings leaks, unexplained;
    struct hs_findings others;   /* large sites that are not shown to leak */
    struct hs_findings resident; /* parts of RSS that grew, but are no alarm */
    struct hs_findings earlier;  /* leaks and unexplained growth that a later run does not have */
    struct hs_judged_process *processes;
    uint32_t process_count;
    const struct hs_stored_process *principal; /* that shows the gravest finding best, or else stands for the service */

    double seconds;           /* from the first start to the last profile */
    bool is_attached;         /* the principal was running already when its history began */
    double smallest_visible;  /* bytes a second; 0 if the history is too short to show any */
    const char *unseen;       /* advice, if there is no alarm but a heap or most of RSS is unseen; else NULL */
    int64_t memory_limit;     /* 0 if unknown */
    double seconds_to_limit;  /* from the last profile, at the resident part of all growth; negative if unknown */
    const char *const *notes; /* the caveats of the processes' last profiles, then NULL */

    struct hs_profile *storage;
    struct hs_stacks *stacks;
    GPtrArray *service;
    GHashTable *owners; /* from a process's folder to what is stored there */
};

/* Judges the heaps, the direct mappings and the RSS of the processes in an output folder, or in the folder of one.
 * `filter` and `scope` may be NULL. Unless `quiet`, it shows progress on a terminal and names damaged files on stderr.
 */
struct hs_verdict *hs_verdict_of_folder(const char *folder, const struct hs_filter *filter,
                                        const struct hs_scope *scope, bool quiet, GError **error);
/* The same for a trial whose timelines are finished. The verdict takes over its stacks. */
struct hs_verdict *hs_verdict_of_trial(struct hs_trial *trial);

/* While a verdict is made: adds its own copy of the text to `notes`, unless that is there. */
void hs_verdict_add_note(struct hs_verdict *verdict, GPtrArray *notes, const char *text);

void hs_verdict_free(struct hs_verdict *verdict);
typedef struct hs_verdict hs_verdict; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_verdict, hs_verdict_free)

static inline bool hs_finding_has_pid(const struct hs_finding *finding, int pid)
{
    for (uint32_t i = 0; i < finding->pid_count; i++)
        if (finding->pids[i] == pid)
            return true;
    return false;
}

static inline bool hs_verdict_is_alarm(const struct hs_verdict *verdict)
{
    return verdict->answer <= HS_ANSWER_UNEXPLAINED;
}

#endif
