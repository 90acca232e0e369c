/* A service: all processes in an output folder, or the one whose own folder is given.
 * Cost:   reads one profile of each process.
 * Errors: NULL, and a message that names the folder and the cause. */
#ifndef HS_STORE_SERVICE_H
#define HS_STORE_SERVICE_H

#include "exporter/profile/end.h"
#include "exporter/store/history.h"

/* A process that runs now. */
struct hs_present {
    char *folder;                    /* in the output folder; it need not exist yet */
    GBytes *profiles[HS_VIEW_COUNT]; /* of this moment, as a file would have them; NULL where there is none */
};

/* What to take for the service. Zero takes all that is stored. */
struct hs_scope {
    int pid;
    double since;          /* seconds since the Unix epoch */
    const GArray *present; /* of struct hs_present, to end their histories; it must outlive the service */
};

struct hs_stored_process {
    char *folder;
    GArray *files[HS_VIEW_COUNT]; /* as from hs_history_list, without those before `since`; the heaps have some */
    char *name, *command;         /* the latter without its secrets */
    uint64_t id;                  /* of its image */
    int pid, parent_pid;          /* 0 if unknown */
    double started, until;        /* seconds since the Unix epoch: its start, and its newest profile */
    bool has_ended, is_running;   /* neither, if only its profiles are known and none is `final` */
    struct hs_end end;
    double size;       /* the most that its heaps or its mappings held */
    double file_bytes; /* of its last stored profile of the heaps, which tells what one costs to read */
};

/* The struct hs_stored_process of a service, at least one, in order of their start. `scope` may be NULL. */
GPtrArray *hs_service_read(const char *folder, const struct hs_scope *scope, GError **error);

/* When its first process started, in seconds since the Unix epoch; 0 if no profile says. */
double hs_service_start(const GPtrArray *processes);

/* How many profiles of the service make up about that many bytes of files. */
double hs_service_profiles_in(const GPtrArray *processes, double bytes);

/* The process that stands for a service: the largest that is not a short-lived child. */
const struct hs_stored_process *hs_service_principal(const GPtrArray *processes);

/* The folder of that process, which is said on stderr unless it is `folder` itself. Free with g_free. */
char *hs_history_folder(const char *folder, GError **error);

static inline double hs_process_life(const struct hs_stored_process *process)
{
    return process->until - process->started;
}

#endif
