/* Disjoint spans of addresses, in order. A span is named by a number above 0, and its record never moves.
 * Threads: any may take and release records; only one at a time may use the order. Memory grows up to HS_MAX_SPANS. */
#ifndef HS_TABLE_SPANS_H
#define HS_TABLE_SPANS_H

#include "profiler/arch/compiler.h"

enum { HS_MAX_SPANS = 1 << 18 };

struct hs_span {
    uintptr_t start, end; /* while it is placed, these may only move inwards */
    uint32_t below, above;
    bool is_placed;
    /* These are the caller's. */
    uint8_t action, access;
    uint32_t sample, stack, source;
    uint64_t ticket, weight;
    uint32_t next; /* for a list, while it is not placed; last, since a take leaves it alone */
};

struct hs_span *hs_span_at(uint32_t span);
uint32_t *hs_span_link(uint32_t span);

/* A copy of `contents`, not yet placed; 0 if there is no room. */
uint32_t hs_spans_take(const struct hs_span *contents);
void hs_spans_release(uint32_t span);
uint32_t hs_spans_taken(void);

void hs_spans_place(uint32_t span);
/* Also releases it. */
void hs_spans_remove(uint32_t span);
/* The lowest placed span that ends above the address, or 0. */
uint32_t hs_spans_from(uintptr_t address);

/* For a fork child whose parent had a thread at work here: keeps the placed spans, and releases all others. */
void hs_spans_repair(void);
/* Forgets them all. No thread may be at work here. */
void hs_spans_stop(void);

#endif
