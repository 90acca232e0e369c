/* heapsip.service: takes the ledgers of systemd's services from the inbox, and keeps a collector running for each unit
 * that has some. Those are its children, so no unit can delay another's profiles, and each has its own disk cap and
 * network settings. docs/deployment.md describes it. */
#ifndef HS_COLLECTOR_DISPATCHER_H
#define HS_COLLECTOR_DISPATCHER_H

#include "exporter/base/error.h"

/* Runs until SIGTERM or SIGINT. The ledgers of living processes then wait for the next run.
 * Both paths are absolute. Unit NAME's profiles go to `out`/NAME. */
bool hs_dispatch(const char *inbox, const char *out, GError **error);

#endif
