/* What `run` and `attach` both do while a family of processes is recorded, and once that is over. */
#ifndef HS_LAUNCH_SUPERVISION_H
#define HS_LAUNCH_SUPERVISION_H

#include "exporter/launch/child.h"
#include "exporter/launch/summary.h"

uint64_t hs_draw_family(void);

/* Passes on the collector's messages, or replaces it if it has died. Returns at a signal, at `deadline`, and within a
 * second in any case. */
void hs_supervise(struct hs_link *link, const struct hs_child *child, int64_t deadline);
/* Sets `link->finished`, unless the collector or the user gives up first. */
void hs_await_last_profiles(struct hs_link *link, const struct hs_child *child);
void hs_summarise(const struct hs_ending *ending, const struct hs_link *link);

#endif
