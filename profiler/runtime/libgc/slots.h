/* Deaths are learnt from the mark bits at the end of each collection, and failures from libgc's out-of-memory function.
 * Both have one slot, which we hold on the host's behalf. */
#ifndef HS_RUNTIME_LIBGC_SLOTS_H
#define HS_RUNTIME_LIBGC_SLOTS_H

#include "profiler/runtime/libgc/heap.h"

/* On the functions through which the host would take the slots, or exclude roots. */
extern HS_HIDDEN const struct hs_libgc_hooks hs_libgc_slot_hooks;

/* Once the hooks are in place. */
void hs_libgc_want_slots(void);

/* Setting a slot takes libgc's lock. The thread that attaches may not wait for that, since it could not answer a
 * collection meanwhile. So there the slots are taken by the first hook, and stay ours after a detach. */
extern HS_HIDDEN bool hs_libgc_awaits_slots;
void hs_libgc_take_slots(void);

HS_INLINE void hs_libgc_take_awaited_slots(void)
{
    if (HS_UNLIKELY(HS_LOAD(hs_libgc_awaits_slots)) && HS_EXCHANGE(hs_libgc_awaits_slots, false))
        hs_libgc_take_slots();
}

#endif
