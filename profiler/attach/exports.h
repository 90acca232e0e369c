/* Leads the real functions to our exported hooks, which nothing is bound to in a late copy of the library. */
#ifndef HS_ATTACH_EXPORTS_H
#define HS_ATTACH_EXPORTS_H

#include <stdbool.h>

/* Plans the jumps for the C allocator. Complains and fails unless all can be made. */
bool hs_attach_plan_allocator(void);
/* Plans those for mappings, threads and limits. Needs a ledger, for notes. */
void hs_attach_plan_others(void);

#endif
