/* Reads and judges all processes of a service, and weighs what each shows against the others. */
#ifndef HS_ANALYSIS_VERDICT_TRIAL_H
#define HS_ANALYSIS_VERDICT_TRIAL_H

#include "exporter/analysis/verdict/suspects.h"
#include "exporter/store/service.h"

struct hs_watched_process {
    const struct hs_stored_process *stored;
    struct hs_timeline *views[HS_VIEW_COUNT]; /* NULL where none was read */
    bool is_parent;                           /* of other processes of its program */
};

struct hs_trial {
    GPtrArray *service;
    const struct hs_filter *filter; /* may be NULL. A filter leaves RSS out, since no part of that is filtered */
    double since, seconds;          /* the latter from the first start to the last profile */
    struct hs_stacks *stacks;
    struct hs_watched_process *processes; /* as in `service` */
    guint count;

    /* The outcome. */
    double deviations; /* that a rise must reach */
    GArray *suspects;  /* struct hs_suspect; those of one place and kind are neighbours */
};

struct hs_trial *hs_trial_new(GPtrArray *service, const struct hs_filter *filter, double since);
void hs_trial_free(struct hs_trial *trial);
typedef struct hs_trial hs_trial; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_trial, hs_trial_free)

/* Makes the timelines from some of the processes' files. Fails, naming `folder` or a file, if none can be read.
 */
bool hs_trial_read(struct hs_trial *trial, const char *folder, bool quiet, GError **error);
void hs_trial_run(struct hs_trial *trial);

/* How many suspects from `first` on are of one place and kind. */
guint hs_count_alike(const GArray *suspects, guint first);

/* The share of a suspect's bytes that can be resident. */
double hs_resident_share(const struct hs_trial *trial, const struct hs_suspect *suspect);

#endif
