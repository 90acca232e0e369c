/* The living processes of a collector, for the threads of its network side.
 * Threads: the collector adds and removes; the source may be called from any thread. It does its work on that thread,
 *          from the ledger as it is then, and holds the collector up for one symbol lookup at most. */
#ifndef HS_COLLECTOR_ROSTER_H
#define HS_COLLECTOR_ROSTER_H

#include "exporter/collector/access.h"
#include "exporter/serve/network.h"

struct hs_roster;

struct hs_roster *hs_roster_new(const char *out);
void hs_roster_free(struct hs_roster *roster);

void hs_roster_add(struct hs_roster *roster, struct hs_access *access);
/* It need not be there. */
void hs_roster_remove(struct hs_roster *roster, struct hs_access *access);

struct hs_network_source hs_roster_source(struct hs_roster *roster);

#endif
