/* The ledger's call stacks, each stored once with the totals of what it allocated.
 *
 * Ownership: a function that returns a stack has pinned it, and the caller unpins it. Once HS_STACK_SOFT_LIMIT bytes
 *            are in use, unpinned stacks are evicted to make room, and their totals move to the overflow stack.
 *
 * Identity:  by 40 bits of the caller's hash, so a new stack among 10,000 is mistaken for another once in 10^8.
 *
 * Threads:   any; lock-free.
 *
 * Errors:    with no room, the result is the heap's overflow stack, so totals still add up. */
#ifndef HS_LEDGER_STACKS_H
#define HS_LEDGER_STACKS_H

#include "profiler/ledger/ledger.h"

enum { HS_STACK_SOFT_LIMIT = 1536 * 1024 };

struct hs_trace {
    uint32_t depth;
    uint32_t flags; /* enum hs_stack_flag */
    uint32_t heap;
    uint32_t label;
    uint64_t frames[HS_MAX_DEPTH]; /* innermost first */
};

/* Also starts afresh in a fork child. */
bool hs_stacks_start(void);
void hs_stacks_stop(void);

/* 0 if it is not there. */
uint32_t hs_stacks_find(uint64_t hash);
uint32_t hs_stacks_add(uint64_t hash, const struct hs_trace *trace);
/* Copies a stack of a fork's parent, through `scratch`. The parent runs on, and may have evicted it since. */
uint32_t hs_stacks_inherit(const struct hs_region *parent_cells, uint32_t stack, uint32_t check, uint32_t heap,
                           struct hs_trace *scratch);

/* Pins again a stack that is pinned. */
void hs_stacks_pin(uint32_t stack);
void hs_stacks_unpin(uint32_t stack);

/* Adds one sample to the stack's totals. */
void hs_stacks_count(uint32_t stack, uint64_t size, uint64_t weight);

HS_INLINE struct hs_ledger_stack *hs_stack_at(uint32_t stack)
{
    return (struct hs_ledger_stack *)hs_ledger.regions[HS_REGION_CELLS].base + stack;
}

#endif
