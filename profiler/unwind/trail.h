/* A deep walk, remembered, so that later ones can check its outer part instead of unwinding it again.
 *
 * Unwinding from a frame depends only on that frame's registers and on a few words of the stack above it. A trail holds
 * those words. Where they are unchanged, a walk that arrives with the same registers may copy the remaining frames. */
#ifndef HS_UNWIND_TRAIL_H
#define HS_UNWIND_TRAIL_H

#include "profiler/ledger/layout.h"
#include "profiler/unwind/decode.h"
#include "profiler/unwind/readable.h"
#include "profiler/unwind/x86_64.h"

struct hs_trail;

/* Threads share a few trails. NULL if another has this thread's; the functions below accept that. */
struct hs_trail *hs_trail_borrow(void);
void hs_trail_return(struct hs_trail *trail);

/* Opens the part of the trail that may still hold above `stack_pointer`. */
void hs_trail_check(struct hs_trail *trail, uintptr_t stack_pointer, struct hs_range readable);
/* The next stack pointer, from this one up, at which a walk might join; UINTPTR_MAX if there is none. */
uintptr_t hs_trail_next_junction(struct hs_trail *trail, uintptr_t stack_pointer);
/* At a junction: appends this frame and all further ones, and sets the flags. False if the walk cannot join here. */
bool hs_trail_join(struct hs_trail *trail, const struct hs_registers *registers, uint64_t *frames, uint32_t *depth,
                   uint32_t *flags);

/* Told of a walk that unwound so many frames itself. True, now and then, if a new trail is to be laid with the two
 * functions below: every frame, innermost first, and then the end. */
bool hs_trail_start_over(struct hs_trail *trail, uint32_t unwound_frames);
/* False if the trail is full. */
bool hs_trail_add(struct hs_trail *trail, const struct hs_registers *registers, union hs_rule rule);
void hs_trail_end(struct hs_trail *trail, uint32_t flags);

#endif
