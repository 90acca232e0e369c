/* The tie between `run` and a collector: starts one or joins the one that is there, replaces it if it dies, passes its
 * messages on, and learns which folders the process tree has left. */
#ifndef HS_LAUNCH_LINK_H
#define HS_LAUNCH_LINK_H

#include <sys/types.h>
#include <time.h>

#include "exporter/ledger/folder.h"
#include "exporter/proc/cgroup.h"

/* In place of a status from waitpid, for a process that is no child of ours. */
enum { HS_STATUS_UNKNOWN = -1, HS_RUNS_ON = -2 };

struct hs_tree_process {
    char *folder; /* NULL if there is no such process */
    uint64_t peak_bytes;
};

struct hs_link {
    /* Set by the caller. */
    const char *out;
    const struct hs_ledger_folder *folder;
    uint64_t family;
    char **environment; /* for the collector */
    bool starts_collector;
    bool wants_network; /* then it shares no collector, which would have other settings */

    int socket;              /* -1 while there is no collector */
    int64_t retry_at;        /* when to call hs_link_open then */
    int64_t heard_at;        /* its last message or use of the CPU, or the call of hs_link_finish */
    struct hs_cgroup cgroup; /* ours, and that of a collector that we start */
    bool finished;
    uint64_t ledgers; /* not 0 if any of the tree had one */
    unsigned living;  /* of the tree, once finished */
    struct hs_tree_process largest;
    GHashTable *processes; /* the ids of those that have a folder */

    GHashTable *said;
    pid_t collector; /* 0 if it is in another PID namespace */
    struct timespec collector_time;
    int64_t opened_at;
    unsigned quick_deaths;
    uint64_t oom_kills;   /* when the collector was last known to live */
    uint64_t needed_room; /* for the next collector; the caller may waive it */
    bool was_killed;
};

void hs_link_init(struct hs_link *link);
void hs_link_clear(struct hs_link *link);

/* On failure it says why, once, and sets `retry_at`. */
void hs_link_open(struct hs_link *link);
/* For --collector none: joins a collector that someone else runs, if there is one. */
void hs_link_join(struct hs_link *link);

/* Call when `socket` is readable, and at least once a second while there is one. */
void hs_link_attend(struct hs_link *link);
/* Asks for the last profiles; with `all_end`, also for those of the living. Attend until `finished`, and then until
 * `socket` is -1. `status` is that of `ended` as from waitpid, or negative. */
void hs_link_finish(struct hs_link *link, pid_t ended, int status, bool all_end);

/* Counts a process of the tree, whose profiles are in `folder`. */
void hs_link_note_folder(struct hs_link *link, uint64_t id, uint64_t peak_bytes, const char *folder);
/* While we were between two collectors, a third may have served the process, which started `age` ago. */
void hs_link_look_for_folder(struct hs_link *link, pid_t pid, int64_t age);

#endif
