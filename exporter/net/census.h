/* The collector's processes as the server shows them: one by one, and summed.
 * Threads: one at a time, but for hs_census_note_final. */
#ifndef HS_NET_CENSUS_H
#define HS_NET_CENSUS_H

#include "exporter/net/service.h"

struct hs_census *hs_census_new(const struct hs_service_source *source);
void hs_census_free(struct hs_census *census);

/* An array of struct hs_service_process that frees its strings. */
GArray *hs_census_list(struct hs_census *census);
/* With merged rows. NULL if the process has gone, or has no mappings. */
struct hs_profile *hs_census_profile(struct hs_census *census, uint64_t id, bool mappings);

/* The sum of the live processes, and what those that ended since the first sum had allocated. So a scraper that
 * subtracts one sum from the next never sees a total fall, and misses nothing of a process's last moments. */
struct hs_profile *hs_census_sum(struct hs_census *census, bool mappings);
/* Takes the bytes of a process's final profile. Any thread may call, and it does not wait for a sum. */
void hs_census_note_final(struct hs_census *census, GBytes *file, bool mappings);

#endif
