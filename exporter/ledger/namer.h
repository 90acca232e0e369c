/* Names the frames of one process: it holds that process's modules and perf map for as long as profiles may follow.
 * Threads: any. All namers share one lock around the symboliser, held for the lookups of one profile. */
#ifndef HS_LEDGER_NAMER_H
#define HS_LEDGER_NAMER_H

#include "exporter/ledger/copy.h"
#include "exporter/symbols/symbols.h"

struct hs_namer;

/* `pid` is in our namespace, or 0; `own_pid` is the one that the process sees. */
struct hs_namer *hs_namer_new(struct hs_symbols *symbols, pid_t pid, pid_t own_pid, uid_t owner);
void hs_namer_free(struct hs_namer *namer);

/* Takes hold of the files of new modules, before an upgrade can delete them. */
void hs_namer_update(struct hs_namer *namer, const struct hs_ledger_copy *copy);

/* Lets go of idle files, and of the child that read them. A daemon calls this about once a second. */
void hs_namer_trim(struct hs_symbols *symbols);

/* The locations of one profile. The copy and the profile must outlive it. */
struct hs_locations;

struct hs_locations *hs_locations_new(struct hs_namer *namer, const struct hs_ledger_copy *copy,
                                      struct hs_profile *profile);
void hs_locations_free(struct hs_locations *locations);
/* `frame` points into the copy. Equal frames give one location. */
uint32_t hs_locations_find(struct hs_locations *locations, const uint64_t *frame);

#endif
