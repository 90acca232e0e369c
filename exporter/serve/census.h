/* The collector's processes as the server shows them: one by one, and summed.
 * Threads: one at a time, but for hs_census_note_final. */
#ifndef HS_SERVE_CENSUS_H
#define HS_SERVE_CENSUS_H

#include "exporter/serve/network.h"

struct hs_census *hs_census_new(const struct hs_network_source *source);
void hs_census_free(struct hs_census *census);

const char *hs_census_out(const struct hs_census *census);
/* An array of struct hs_live_process that frees its strings. */
GArray *hs_census_list(struct hs_census *census);
/* As the collector has it. NULL if the process has gone, or has no mappings. */
struct hs_profile *hs_census_snapshot(struct hs_census *census, uint64_t id, bool mappings);
/* Why a process was left out since the last call, so that what was made of the others is not whole; or NULL. */
GError *hs_census_take_fault(struct hs_census *census);

/* These two are for a scraper that subtracts each profile from the next. Their rows are merged, and what a stack has
 * allocated stays with it, even if the ledger has evicted it since. The first gives NULL as above. The second sums the
 * live processes, and keeps all that those allocated which have ended since the first call of either. */
struct hs_profile *hs_census_profile(struct hs_census *census, uint64_t id, bool mappings);
struct hs_profile *hs_census_sum(struct hs_census *census, bool mappings);
/* Takes the bytes of a process's final profile. Any thread may call, and it does not wait for a sum. */
void hs_census_note_final(struct hs_census *census, GBytes *file, bool mappings);

#endif
