/* A late copy of the library lets go of its ledger while the host runs on. So a hook that may touch the ledger, or the
 * tables that go with it, does so within a visit. The visit begins before the hook asks hs_process_ready, and a detach
 * pauses before it counts the visits: one of the two sees the other. A preloaded copy counts nothing. */
#ifndef HS_PROCESS_VISIT_H
#define HS_PROCESS_VISIT_H

#include "profiler/os/objects.h"

/* Visits may nest. Neither function touches errno. */
HS_COLD void hs_visits_change(int change);

HS_INLINE void hs_visit_begin(void)
{
    if (HS_UNLIKELY(hs_is_late))
        hs_visits_change(1);
}

HS_INLINE void hs_visit_end(void)
{
    if (HS_UNLIKELY(hs_is_late))
        hs_visits_change(-1);
}

HS_INLINE void hs_visit_end_of_block(const bool *unused)
{
    (void)unused;
    hs_visit_end();
}

/* A visit to the end of the enclosing block, which neither an exception nor a cancellation may leave. */
#define HS_VISIT __attribute__((cleanup(hs_visit_end_of_block), unused)) const bool visit_ = (hs_visit_begin(), true)

bool hs_visits_last(void);
/* Only the forking thread's are left. */
void hs_visits_after_fork(void);

#endif
