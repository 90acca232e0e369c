/* One profiled process image: its open ledger, what was last seen of it, and its profiles.
 * Threads: one thread opens, observes and ends it; any thread that holds a reference may take profiles. */
#ifndef HS_LEDGER_PROCESS_H
#define HS_LEDGER_PROCESS_H

#include "exporter/base/clock.h"
#include "exporter/ledger/residence.h"
#include "exporter/ledger/rows.h"
#include "exporter/proc/cgroup.h"
#include "exporter/proc/pids.h"
#include "exporter/proc/usage.h"
#include "exporter/proc/witness.h"

struct hs_sighting {
    int64_t elapsed;
    struct hs_memory_usage usage;
    struct hs_residence residence;
};

enum { HS_TRAIL_POINTS = 48 };

/* The live totals at some of the moments at which the process was looked at, spread over its life. */
struct hs_trail {
    struct {
        int64_t elapsed;
        uint64_t live_bytes[HS_VIEW_COUNT];
    } points[HS_TRAIL_POINTS];
    unsigned count;
    int64_t spacing;
};

struct hs_process {
    /* These never change, whatever the host does to its ledger later. */
    int descriptor;
    uid_t owner;
    uint64_t id, family, pid_namespace;
    pid_t own_pid, parent_pid; /* in its namespace */
    pid_t pid;                 /* in ours; 0 if it is out of sight or was dead when opened */
    bool forked, attached;
    int64_t start_realtime, start_monotonic;
    struct hs_settings settings;
    char *name;         /* only A-Za-z0-9_- */
    char *command_line; /* the arguments, joined by \x1f */
    char *folder_name;  /* NAME.STARTTIME.PID.ID */
    struct hs_namer *namer;
    struct hs_floors *floors;

    GMutex lock;   /* for the rest */
    int64_t ended; /* the elapsed time at its death; 0 while it lives */
    struct hs_sighting last, highest;
    uint64_t earlier_bytes; /* if attached: the anonymous memory that was resident then */
    struct hs_trail trail;
    struct hs_cgroup cgroup;
    uint64_t earlier_oom_kills, oom_kills;
    uint64_t survived_oom_kills; /* its cgroup's count when it was last known to have been spared */
    struct hs_witness witness;
    struct hs_end end;
};

/* The id, in /proc, of the process that made a living ledger; 0 if we cannot see it. */
pid_t hs_find_host(const struct hs_ledger_header *header);

/* Takes over `descriptor`, also on failure. With NULL `symbols` it can give no profiles. */
struct hs_process *hs_process_open(int descriptor, struct hs_symbols *symbols, GError **error);
struct hs_process *hs_process_hold(struct hs_process *process);
void hs_process_release(struct hs_process *process);
typedef struct hs_process hs_process; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_process, hs_process_release)

/* Nanoseconds from its start until now, or until its death. */
int64_t hs_process_elapsed(struct hs_process *process);

/* Records what will be gone once the process dies: its RSS, its cgroup's figures and the files of its modules. */
void hs_process_observe(struct hs_process *process);
void hs_process_extend_trail(struct hs_process *process, const struct hs_ledger_header *header);

/* Call first, so that its end will be seen. */
void hs_process_watch(struct hs_process *process, bool may_keep_descriptor);
/* Another process was killed for lack of memory. That kill is then not taken for this one's, should it die soon. */
void hs_process_note_survival(struct hs_process *process);
void hs_process_end(struct hs_process *process, int64_t elapsed);
/* What someone else knows of its end, before or after that call. The first word counts. */
void hs_process_learn_end(struct hs_process *process, struct hs_end end);
/* With the evidence of its cgroup. */
struct hs_end hs_process_outcome(struct hs_process *process);

/* The profile of a copy that was read for `moment`, with all facts but `sequence`.
 * `addresses` is as for hs_rows_build. */
struct hs_profile *hs_process_profile(struct hs_process *process, const struct hs_ledger_copy *copy,
                                      enum hs_mark_kind moment, enum hs_view view, enum hs_reason reason,
                                      GArray *addresses);

#endif
