/* Which fork children put off their ledgers, and what their parent's ledger says of them meanwhile.
 *
 * A daemon or a worker may idle for hours, and should have profiles all the same. Such children outlive the forks that
 * follow, however large the pool. So a child has its ledger at once, unless the one before it has ended already, or
 * there have been many and the oldest that the header lists has. Threads: any; a race changes only which child waits.
 */
#ifndef HS_PROCESS_CHILDREN_H
#define HS_PROCESS_CHILDREN_H

#include "profiler/ledger/layout.h"

/* Before a fork. Gives the child's place among the header's `children`. */
int32_t *hs_children_make_place(struct hs_ledger_header *header);
/* Before that, and only where any system call is safe. */
bool hs_children_may_wait(const struct hs_ledger_header *header);
/* The next children are to have their ledgers at once. */
void hs_children_forget(void);

#endif
