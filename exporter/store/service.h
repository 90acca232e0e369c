/* A service: all processes in an output folder, or the one whose own folder is given.
 * Cost:   reads one profile of each process.
 * Errors: NULL, and a message that names the folder and the cause. */
#ifndef HS_STORE_SERVICE_H
#define HS_STORE_SERVICE_H

#include "exporter/store/history.h"

/* Narrows a service. Zero leaves all in. */
struct hs_scope {
    int pid;
    double since; /* seconds since the Unix epoch */
};

struct hs_stored_process {
    char *folder;
    GArray *files[HS_VIEW_COUNT]; /* as from hs_history_list, without those before `since`; the heaps have some */
    char *name, *command;
    int pid, parent_pid;   /* 0 if unknown */
    double started, until; /* seconds since the Unix epoch: its start, and its newest profile */
    bool has_ended, was_oom_killed;
    double size; /* the most that its heaps or its mappings held */
};

/* The struct hs_stored_process of a service, at least one, in order of their start. `scope` may be NULL. */
GPtrArray *hs_service_read(const char *folder, const struct hs_scope *scope, GError **error);

/* The process that stands for a service: the largest that is not a short-lived child. */
const struct hs_stored_process *hs_service_principal(const GPtrArray *processes);

/* The folder of that process, which is said on stderr unless it is `folder` itself. Free with g_free. */
char *hs_history_folder(const char *folder, GError **error);

static inline double hs_process_life(const struct hs_stored_process *process)
{
    return process->until - process->started;
}

#endif
