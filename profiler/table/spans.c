/* The order is a treap whose priorities are hashes of the records' numbers. Nothing recurses. */
#include "profiler/table/spans.h"

#include <string.h>

#include "profiler/os/system.h"
#include "profiler/table/list.h"

enum { SEGMENT_SPANS = 1024 };

static HS_LARGE void *segments[HS_MAX_SPANS / SEGMENT_SPANS];
static struct hs_list free_spans;
static uint32_t highest, taken, root;

struct hs_span *hs_span_at(uint32_t span)
{
    return (struct hs_span *)HS_LOAD(segments[span / SEGMENT_SPANS]) + span % SEGMENT_SPANS;
}

uint32_t *hs_span_link(uint32_t span)
{
    return &hs_span_at(span)->next;
}

static uint32_t make_span(void)
{
    for (uint32_t seen = HS_LOAD(highest), span; (span = seen + 1) < HS_MAX_SPANS;) {
        if (!hs_map_once(&segments[span / SEGMENT_SPANS], SEGMENT_SPANS * sizeof(struct hs_span)))
            break;
        if (HS_REPLACE(highest, seen, span))
            return span;
    }
    return 0;
}

uint32_t hs_spans_take(const struct hs_span *contents)
{
    uint32_t span = hs_list_pop(&free_spans, hs_span_link);
    if (!span && !(span = make_span()))
        return 0;
    struct hs_span copy = *contents;
    copy.is_placed = false;
    /* A thread that lost the race for this span may still read its link. */
    memcpy(hs_span_at(span), &copy, offsetof(struct hs_span, next));
    HS_ADD(taken, 1);
    return span;
}

void hs_spans_release(uint32_t span)
{
    HS_SUBTRACT(taken, 1);
    hs_list_push(&free_spans, hs_span_link, span);
}

uint32_t hs_spans_taken(void)
{
    return HS_LOAD(taken);
}

static uint64_t priority(uint32_t span)
{
    return hs_mix(hs_mix(0, span), span);
}

static uint32_t *branch_towards(uint32_t span, uintptr_t address)
{
    struct hs_span *record = hs_span_at(span);
    return address < record->start ? &record->below : &record->above;
}

void hs_spans_place(uint32_t span)
{
    struct hs_span *record = hs_span_at(span);
    uint32_t *place = &root;
    while (*place && priority(*place) > priority(span))
        place = branch_towards(*place, record->start);
    uint32_t rest = *place, *below = &record->below, *above = &record->above;
    *place = span;
    while (rest) {
        uint32_t **side = hs_span_at(rest)->start <= record->start ? &below : &above;
        **side = rest;
        *side = branch_towards(rest, record->start);
        rest = **side;
    }
    *below = *above = 0;
    HS_STORE(record->is_placed, true);
}

void hs_spans_remove(uint32_t span)
{
    struct hs_span *record = hs_span_at(span);
    HS_STORE(record->is_placed, false);
    uint32_t *place = &root, below = record->below, above = record->above;
    while (*place != span)
        place = branch_towards(*place, record->start);
    while (below && above) {
        uint32_t *winner = priority(below) > priority(above) ? &below : &above;
        *place = *winner;
        place = branch_towards(*winner, record->start);
        *winner = *place;
    }
    *place = below ? below : above;
    hs_spans_release(span);
}

uint32_t hs_spans_from(uintptr_t address)
{
    uint32_t found = 0;
    for (uint32_t span = root; span;) {
        const struct hs_span *record = hs_span_at(span);
        if (record->end > address)
            found = span;
        span = record->end > address ? record->below : record->above;
    }
    return found;
}

void hs_spans_repair(void)
{
    root = 0;
    free_spans = (struct hs_list){0};
    taken = highest;
    for (uint32_t span = 1; span <= highest; span++) {
        if (hs_span_at(span)->is_placed)
            hs_spans_place(span);
        else
            hs_spans_release(span);
    }
}

void hs_spans_stop(void)
{
    highest = taken = root = 0;
    free_spans = (struct hs_list){0};
    for (size_t i = 0; i < HS_COUNT(segments); i++)
        hs_unmap_once(&segments[i], SEGMENT_SPANS * sizeof(struct hs_span));
}
