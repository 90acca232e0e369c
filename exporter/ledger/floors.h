/* Keeps each stack's count of allocated objects from falling between one process's profiles.
 * Live samples are rounded to whole objects one by one, and the total once, so a total is raised to its live objects
 * where those come out higher. When they are freed, it must stay there until the true count has caught up.
 * Threads: any. One view's stacks are given between hs_floors_begin and hs_floors_end, which hold a lock. */
#ifndef HS_LEDGER_FLOORS_H
#define HS_LEDGER_FLOORS_H

#include "exporter/ledger/copy.h"
#include "exporter/profile/reason.h"

struct hs_floors;

struct hs_floors *hs_floors_new(void);
void hs_floors_free(struct hs_floors *floors);

void hs_floors_begin(struct hs_floors *floors, enum hs_view view);
/* The count to show for a stack whose total rounds to `counted`, and that has `live` objects. */
int64_t hs_floors_raise(struct hs_floors *floors, const struct hs_ledger_stack *stack, int64_t counted, int64_t live);
/* Forgets the view's stacks that were not given, which the host has evicted. */
void hs_floors_end(struct hs_floors *floors);

#endif
