/* Heap profiles in the shapes that servers want. All take profiles with Go's four types; see hs_has_heap_types. */
#ifndef HS_FORMATS_RESHAPE_H
#define HS_FORMATS_RESHAPE_H

#include "exporter/profile/profile.h"

bool hs_has_heap_types(const struct hs_profile *profile);

/* Leaves only what was allocated: inuse values become zero, and variances unknown. */
void hs_forget_live_values(struct hs_profile *profile);

/* What is in use `now`, with what was allocated since `before`, whose inuse values must be zero. No value is negative,
 * and each heap's total is the change of its totals, even if allocations have moved between stacks. Both profiles must
 * have merged rows. */
struct hs_profile *hs_allocations_since(const struct hs_profile *now, const struct hs_profile *before);

/* Gzip pprof in scrape form, without facts, of at most `most_rows` and, unpacked, `most_bytes`. To get there, the
 * smallest stacks become one `[other stacks]` row for each heap, so totals stay. */
GBytes *hs_write_within(const struct hs_profile *profile, uint32_t most_rows, size_t most_bytes);

/* The text that Go serves for `?debug=1`, already unsampled. */
GString *hs_legacy_heap_text(const struct hs_profile *profile);

#endif
