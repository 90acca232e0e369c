/* Samples births that are watched only part of the time.
 *
 * Time is cut into windows, at moments that do not depend on what was watched, and each is watched with a chance of one
 * in `share`. Its bytes then count `share` times. Samples from one window would stand or fall together, and so be less
 * certain than their weights say. So a window gives at most one: a byte drawn evenly from all that it has counted, or
 * from the sampling interval if that is more, with that total as its weight.
 *
 * A long window would be missed mostly, and be one huge sample otherwise. So one that is likely to be long is *whole*:
 * it is watched for certain, and the caller samples its births as any other allocations. That choice depends only on
 * the past, and so brings no bias. The caller holds the GVL. */
#ifndef HS_RUNTIME_RUBY_WINDOWS_H
#define HS_RUNTIME_RUBY_WINDOWS_H

#include "profiler/sample/live.h"

/* In births. Ruby's pages, and the steps of its lazy sweep, give a few thousand at most. */
enum { HS_LONG_WINDOW = 8192 };

enum hs_window_kind { HS_WINDOW_UNWATCHED, HS_WINDOW_DRAWN, HS_WINDOW_WHOLE };

struct hs_window {
    enum hs_window_kind kind;
    uint32_t share;
    uint64_t births; /* that were watched; the caller counts them */
    uint64_t counted, next_pick, interval;
    struct hs_block pick; /* without an address if there is none */
    uint64_t ledger;      /* the id of the one that has the pick's stack; a fork or a detach ends that */
};

/* Records the pick of the window that ends, whose object must still be in its place, and draws for the next. After
 * a long one, the next is whole. */
void hs_window_turn(struct hs_window *window);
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
