/* Samples births that are watched only part of the time.
 *
 * Time is cut into windows, at moments that do not depend on what was watched, and each is watched with a chance of one
 * in `share`. Its bytes then count `share` times. Samples from one window would stand or fall together, and so be less
 * certain than their weights say. So a window gives at most one: a byte drawn evenly from all that it has counted, or
 * from the sampling interval if that is more, with that total as its weight.
 *
 * A long window would be missed mostly, and be one huge sample otherwise. So the share falls with the length that is
 * expected. At 1 the window is *whole*, and the caller samples its births as any other allocations. The share depends
 * only on the past, and so brings no bias. The caller holds the GVL. */
#ifndef HS_RUNTIME_RUBY_WINDOWS_H
#define HS_RUNTIME_RUBY_WINDOWS_H

#include "profiler/sample/live.h"

enum hs_window_kind { HS_WINDOW_UNWATCHED, HS_WINDOW_DRAWN, HS_WINDOW_WHOLE };

struct hs_window {
    enum hs_window_kind kind;
    uint32_t share, usual_share;
    uint64_t births; /* that were watched; the caller counts them */
    uint64_t counted, next_pick, interval;
    struct hs_block pick; /* without an address if there is none */
    uint64_t ledger;      /* the id of the one that has the pick's stack; a fork or a detach ends that */
};

/* Records the pick of the window that ends, whose object must still be in its place, and draws for the next. That is
 * expected to have as many births as were just watched. */
void hs_window_turn(struct hs_window *window);
/* Before a window's first birth: it may have this many. */
void hs_window_expect(struct hs_window *window, uint64_t births);
/* Ends the window without a sample, and goes on unwatched, unless it is whole. */
void hs_window_drop(struct hs_window *window);

void hs_window_pick(struct hs_window *window, uint32_t heap, uintptr_t object, uint64_t size);

HS_INLINE void hs_window_count(struct hs_window *window, uint32_t heap, uintptr_t object, uint64_t size)
{
    window->counted += size * window->share;
    if (HS_UNLIKELY(window->counted > window->next_pick))
        hs_window_pick(window, heap, object, size);
}

#endif
