/* Reads the ledger of a living process from outside, with or without a collector. */
#ifndef HS_COLLECTOR_INSPECT_H
#define HS_COLLECTOR_INSPECT_H

#include <sys/types.h>

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* A symbolised profile of the heaps of `pid`, as the collector would write it. Fails if it does not run under heapsip.
 * Unless `addresses` is NULL, it gets a new array (g_free) with the block's address for each row of the profile; that
 * is 0 in the rows that are not live samples. It does not need the process to be running: it may be paused. */
struct hs_profile *hs_inspect_process(pid_t pid, uint64_t **addresses, GError **error);

#endif
