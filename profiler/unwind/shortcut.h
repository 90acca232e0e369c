/* A shortcut is a remembered deep walk, whose outer frames later walks can copy instead of unwinding them again.
 *
 * Unwinding from a frame depends only on that frame's registers and on a few words of the stack above it. A shortcut
 * holds those words. Each of its frames is a junction: a walk that arrives there with the same registers, and finds the
 * words unchanged, may copy the remaining frames. */
#ifndef HS_UNWIND_SHORTCUT_H
#define HS_UNWIND_SHORTCUT_H

#include "profiler/ledger/layout.h"
#include "profiler/unwind/decode.h"
#include "profiler/unwind/readable.h"

struct hs_shortcut;

/* Threads share a few shortcuts. NULL if another has this thread's; the functions below accept that. */
struct hs_shortcut *hs_shortcut_borrow(void);
void hs_shortcut_return(struct hs_shortcut *shortcut);

/* Opens the part of the shortcut that may still hold above `stack_pointer`. */
void hs_shortcut_check(struct hs_shortcut *shortcut, uintptr_t stack_pointer, struct hs_range readable);
/* The next stack pointer, from this one up, at which a walk might join; UINTPTR_MAX if there is none. */
uintptr_t hs_shortcut_next_junction(struct hs_shortcut *shortcut, uintptr_t stack_pointer);
/* At a junction: appends this frame and all further ones, and sets the flags. False if the walk cannot join here. */
bool hs_shortcut_join(struct hs_shortcut *shortcut, const struct hs_registers *registers, uint64_t *frames,
                      uint32_t *depth, uint32_t *flags);

/* Told of a walk that unwound so many frames itself. True, now and then, if a new shortcut is to be laid with the two
 * functions below: every frame, innermost first, and then the end. */
bool hs_shortcut_start_over(struct hs_shortcut *shortcut, uint32_t unwound_frames);
/* False if the shortcut is full. */
bool hs_shortcut_add(struct hs_shortcut *shortcut, const struct hs_registers *registers, union hs_rule rule);
void hs_shortcut_end(struct hs_shortcut *shortcut, uint32_t flags);

#endif
