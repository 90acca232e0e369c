/* Who holds the blocks that were sampled at some sites: one scan of a process, for the collector.
 * Threads: call it in a child with one thread, since the pause forks and the scan may take much memory.
 * Privacy: the answer has the names of variables, fields and types, and sizes. It has nothing that the heap stores. */
#ifndef HS_HOLDERS_HELD_H
#define HS_HOLDERS_HELD_H

#include "exporter/holders/holders.h"
#include "exporter/holders/process/allowance.h"

struct hs_block_set {
    const uint64_t *addresses;
    size_t count;
};

/* The main owner of a set: the one that has most of its blocks. */
struct hs_held {
    size_t found; /* addresses that lay in a block of a heap that was walked. If 0, the rest is NULL or 0 */
    size_t owned; /* those of them that this owner has */
    char *root;   /* "db", "app.AUDIT"; or "(unreachable)" */
    enum hs_holder_kind kind;
    char **path; /* NULL-terminated: from the root to the set's blocks, to be joined by " -> "; empty if unreachable */
    uint64_t bytes; /* all that the owner has, whatever its site and age */
};

/* An array of struct hs_held, one for each set; free it with g_array_unref. NULL if the process was not scanned, and
 * then the error's message is the reason. */
GArray *hs_held_find(int pid, struct hs_scan_limits limits, const struct hs_block_set *sets, size_t set_count,
                     GError **error);

#endif
