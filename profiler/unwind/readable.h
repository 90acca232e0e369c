/* Which stack memory the unwinder may read. Tables can be wrong and frame pointers garbage, so every read is checked
 * against a range that the kernel has vouched for. Each thread remembers a few, and a warm walk asks nothing. */
#ifndef HS_UNWIND_READABLE_H
#define HS_UNWIND_READABLE_H

#include "profiler/arch/compiler.h"

struct hs_range {
    uintptr_t low, high;
};

/* What is known around the calling thread's stack pointer. */
struct hs_range hs_readable_around(uintptr_t stack_pointer);

/* Extends `range` upwards to `end`, page by page. False if it cannot, or if that is too far to be the same stack. */
bool hs_readable_extend(struct hs_range *range, uintptr_t end);

/* Before a guess: gives up what was remembered of a fiber's stack. libc unmaps memory without our seeing it, so this
 * may be a smaller stack at the same address. */
void hs_readable_doubt(struct hs_range *range, uintptr_t stack_pointer);

/* Remembers a range, up to the last frame that was seen to be real: beyond that may lie somebody else's mapping. */
void hs_readable_remember(uintptr_t low, uintptr_t last_frame);

/* To be called when memory is unmapped or protected: it may have been a fiber's stack. */
void hs_readable_changed(void);

#endif
