/* The collector: serves the ledgers of one output folder until their hosts are gone. docs/production.md describes it.
 * It takes over the process: its signals, umask, limits and current folder. */
#ifndef HS_COLLECTOR_COLLECTOR_H
#define HS_COLLECTOR_COLLECTOR_H

#include <stdint.h>

#include "exporter/base/error.h"

/* Beside HS_COLLECTOR_LOCK_DESCRIPTOR, for a collector that `run` starts: a control socket, already connected. */
#define HS_COLLECTOR_CLIENT_DESCRIPTOR 4

enum hs_collector_life {
    HS_COLLECT_DETACHED, /* started by a host or by `run`, with the lock; ends as soon as it has nothing to do */
    HS_COLLECT_USUAL,    /* waits for a first ledger, and ends after the last */
    HS_COLLECT_ONCE,     /* writes the profiles of the dead, and ends */
    HS_COLLECT_STAY,     /* ends only after SIGTERM */
    HS_COLLECT_UNIT,     /* started by heapsip.service; as the usual one, but SIGTERM ends it at once */
};

struct hs_collector_options {
    const char *out;     /* absolute */
    const char *ledgers; /* absolute; NULL for the default */
    enum hs_collector_life life;
    uint64_t client_family;      /* not 0: `run` started us, and waits at the client descriptor */
    uint64_t only_family;        /* not 0: serve this process tree alone, beside the output folder's own collector */
    uint64_t default_keep_bytes; /* until a ledger says otherwise */
    uint64_t every, keep_bytes;  /* not 0: instead of what the ledgers say */
    unsigned longest_pause;      /* milliseconds; not 0: --holders for all, whatever the ledgers say */
    bool quiet;
};

/* Fails if it cannot start, or if it leaves the last profile of a dead process unwritten. */
bool hs_collect(const struct hs_collector_options *options, GError **error);

#endif
