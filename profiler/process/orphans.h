/* Bounds the ledgers that dead processes leave while no collector runs. They are in memory that counts against the
 * host's cgroup, and a host that forks for each request would fill it. For start-up and fork only. */
#ifndef HS_PROCESS_ORPHANS_H
#define HS_PROCESS_ORPHANS_H

#include "profiler/arch/compiler.h"

enum { HS_ORPHAN_BYTES = 16 << 20 };

/* Whether a collector has claimed the ledger of that name. */
bool hs_orphans_is_served(long folder, const char *name);

/* Keeps this user's dead ledgers for this output folder within HS_ORPHAN_BYTES, and within a quarter of the room that
 * the file system has for them. Those whose processes were sampled for the shortest time go first, and the longest
 * always stays. Does nothing once it meets a ledger that is served. Returns how many it removed. `prefix` is as for
 * hs_ledger_create.
 *
 * With many files it acts only now and then, so that a call costs about as much as looking at 16 of them. */
uint64_t hs_orphans_trim(long folder, const char *prefix);

#endif
