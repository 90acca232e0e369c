/* The processes that a collector serves, as other threads see them.
 * Threads: any thread may call. The work is done on the caller's thread, from the ledger as it is now, and the
 *          collector waits at most for one symbol lookup. */
#ifndef HS_COLLECTOR_ROSTER_H
#define HS_COLLECTOR_ROSTER_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

struct hs_roster;

struct hs_heap_total {
    char *name; /* "malloc", "gc", "mmap", ... */
    uint64_t live_bytes, allocated_bytes;
};

/* Strings are untrusted bytes, and 0 stands for unknown. */
struct hs_process_status {
    uint64_t id; /* of the process image: the `process` fact */
    int pid;
    char *name;                      /* only A-Za-z0-9_- */
    char *command_line;              /* the arguments, joined by \x1f */
    char *folder;                    /* of its profiles; may not exist yet */
    int64_t started;                 /* nanoseconds since the Unix epoch */
    uint64_t live_bytes, peak_bytes; /* of all heaps but mmap */
    uint64_t rss, memory_limit, memory_used;
    uint64_t samples, lost_samples, evicted_stacks, allocation_failures;
    uint64_t interval; /* mean bytes between samples, now */
    struct hs_heap_total *heaps;
    uint32_t heap_count; /* 0 unless asked for */
};

struct hs_collector_health {
    uint64_t profiles_written, failed_writes, refused_ledgers;
};

/* An array of struct hs_process_status * that frees its elements: the living processes, oldest first.
 * `with_heaps` costs a scan of each ledger, without symbols. */
GPtrArray *hs_roster_list(struct hs_roster *roster, bool with_heaps);
struct hs_collector_health hs_roster_health(struct hs_roster *roster);

/* A fresh profile with all labels and facts, which is not written anywhere: of the heaps, or of the mmap view.
 * Fails if the process has gone. */
struct hs_profile *hs_roster_profile(struct hs_roster *roster, uint64_t id, bool mappings, GError **error);

/* Told of each profile that is taken for a file (finals too, and also if the disk refused it), on the collector's
 * thread, so it must only queue work. The facts `process`, `name`, `pid`, `reason` and `view` say what it shows; a
 * process's `final` without `view` is its last. `peak` and `alloc-failed` show a past moment. The listener owns
 * `profile`. */
typedef void hs_profile_listener(void *context, struct hs_profile *profile);

#endif
