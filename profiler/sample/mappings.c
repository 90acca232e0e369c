/* A change is queued, and applied by whichever thread finds nobody else at that work. So no thread waits for one that
 * is descheduled, or stopped by a garbage collector, and no change is dropped for want of a lock. A thread
 * empties the queue at most MOST_ROUNDS times. If others fill it again each time, the next of their calls takes over.
 */
#include "profiler/sample/mappings.h"

#include "profiler/sample/arithmetic.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/live.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/sampler.h"
#include "profiler/table/list.h"
#include "profiler/table/spans.h"

enum action { MAP, UNMAP, PROTECT, BEGIN_MOVE, END_MOVE };

enum {
    EXACT_PER_SECOND = 2000,
    EXACT_BURST_SECONDS = 10,
    CROWDED = HS_MAX_SPANS / 2,
    FULL = HS_MAX_SPANS - 4096, /* the rest is for queued changes */
    MOST_ROUNDS = 32,
};

static struct hs_list queue;
static bool is_applying;
static uint64_t last_ticket;
static uint64_t exact_until; /* each exact record uses up a slice of time */

static bool may_be_exact(void)
{
    if (hs_spans_taken() >= CROWDED)
        return false;
    if (hs_ledger.header->settings.budget == 0)
        return true;
    uint64_t now = hs_ledger_time(), used = HS_MAX(HS_LOAD(exact_until), now);
    if (used > now + EXACT_BURST_SECONDS * HS_SECOND)
        return false;
    HS_STORE(exact_until, used + HS_SECOND / EXACT_PER_SECOND);
    return true;
}

/* This leaves the thread's countdown alone, by which a hook above us tells whether its block was counted. */
static uint64_t draw_weight(uint64_t size)
{
    uint64_t interval = hs_ledger.header->settings.sample_bytes;
    hs_raise(&hs_ledger.header->widest_mapping_interval, interval);
    if (interval > 1 && hs_exponential_gap(interval, hs_sampler_random()) > size)
        return 0;
    return hs_pace_admit(HS_PACE_MAPPINGS, size, hs_weight(size, interval, hs_sampler_random()));
}

/* Places the part of `whole` between two addresses, with its share of the weight. */
static void place(struct hs_span piece, const struct hs_block *whole, bool is_new)
{
    struct hs_block block = *whole;
    block.address = piece.start;
    block.size = piece.end - piece.start;
    block.weight = piece.access == HS_ACCESS_OPEN ? (uint64_t)((hs_wide)whole->weight * block.size / whole->size) : 0;
    if (block.weight && is_new)
        hs_stacks_count(block.stack, block.size, block.weight);
    piece.sample = 0;
    bool is_wanted = block.weight || piece.access == HS_ACCESS_RESERVED;
    uint32_t span = hs_spans_taken() < (is_wanted ? FULL : CROWDED) ? hs_spans_take(&piece) : 0;
    if (span)
        hs_spans_place(span);
    if (span && block.weight) {
        hs_stacks_pin(block.stack);
        HS_STORE(hs_span_at(span)->sample, hs_live_add(&block));
    } else if (block.weight) {
        hs_live_count_loss(block.weight);
    } else if (is_wanted && !span) {
        hs_ledger_lost(HS_LEDGER_LOST_MAPPING_CHANGES);
    }
}

static struct hs_span part_of(struct hs_span span, uintptr_t start, uintptr_t end)
{
    span.start = HS_MAX(span.start, start);
    span.end = HS_MIN(span.end, end);
    return span;
}

/* What is left on either side keeps its stack and its age. */
static void cut_one(uint32_t span, uintptr_t start, uintptr_t end)
{
    struct hs_span old = *hs_span_at(span);
    struct hs_block whole = {.size = old.end - old.start};
    hs_spans_remove(span);
    if (old.sample) {
        whole = hs_live_block(old.sample);
        hs_stacks_pin(whole.stack);
        hs_live_end(old.sample);
    }
    if (old.start < start)
        place(part_of(old, old.start, start), &whole, false);
    if (old.end > end)
        place(part_of(old, end, old.end), &whole, false);
    hs_stacks_unpin(whole.stack);
}

static void cut(uintptr_t start, uintptr_t end, uint64_t ticket)
{
    uint32_t span;
    for (uintptr_t at = start; at < end && (span = hs_spans_from(at)) && hs_span_at(span)->start < end;) {
        at = hs_span_at(span)->end;
        if (hs_span_at(span)->ticket <= ticket)
            cut_one(span, start, end);
    }
}

static void place_new(struct hs_span piece, const struct hs_span *change)
{
    struct hs_block whole = {.heap = HS_HEAP_MMAP,
                             .stack = change->stack,
                             .size = change->end - change->start,
                             .weight = change->weight,
                             .born = change->weight ? hs_ledger_time() : 0};
    cut(piece.start, piece.end, UINT64_MAX);
    if (piece.access != HS_ACCESS_UNTRACKED)
        place(piece, &whole, true);
}

static void protect(const struct hs_span *change)
{
    uint32_t span;
    for (uintptr_t at = change->start; (span = hs_spans_from(at)) && hs_span_at(span)->start < change->end;) {
        struct hs_span piece = part_of(*hs_span_at(span), change->start, change->end);
        if (piece.access != change->access) {
            piece.access = change->access;
            place_new(piece, change);
        }
        if ((at = piece.end) == change->end)
            break;
    }
}

static void begin_move(struct hs_span *change)
{
    uint32_t span = hs_spans_from(change->start);
    change->access = span && hs_span_at(span)->start <= change->start ? hs_span_at(span)->access : HS_ACCESS_UNTRACKED;
}

static void end_move(struct hs_span *change)
{
    const struct hs_span *old = hs_span_at(change->source);
    if (change->start < change->end) {
        cut(old->start, old->end, old->ticket);
        change->access = old->access;
        place_new(*change, change);
    }
    hs_spans_release(change->source);
}

static void apply(uint32_t number)
{
    struct hs_span *change = hs_span_at(number);
    switch (change->action) {
    case MAP:
        place_new(*change, change);
        break;
    case UNMAP:
        cut(change->start, change->end, change->ticket);
        break;
    case PROTECT:
        protect(change);
        break;
    case BEGIN_MOVE:
        begin_move(change);
        return; /* its end releases it */
    default:
        end_move(change);
    }
    hs_stacks_unpin(change->stack);
    hs_spans_release(number);
}

static void apply_queue(void)
{
    uint32_t oldest = 0, next;
    for (uint32_t change = hs_list_take_all(&queue); change; oldest = change, change = next)
        next = HS_EXCHANGE(*hs_span_link(change), oldest);
    for (; oldest; oldest = next) {
        next = *hs_span_link(oldest);
        apply(oldest);
    }
}

static uint32_t enqueue(const struct hs_span *change)
{
    uint32_t number = hs_spans_take(change);
    if (number) {
        hs_list_push(&queue, hs_span_link, number);
        return number;
    }
    hs_stacks_unpin(change->stack);
    hs_ledger_lost(HS_LEDGER_LOST_MAPPING_CHANGES);
    if (change->weight)
        hs_live_count_loss(change->weight);
    return 0;
}

/* The flag is cleared by an exchange, so that the look at the queue cannot come before it. */
static void apply_unless_another_does(void)
{
    for (unsigned round = 0; round < MOST_ROUNDS && (uint32_t)HS_LOAD(queue.head); round++) {
        if (HS_EXCHANGE(is_applying, true))
            return;
        apply_queue();
        (void)HS_EXCHANGE(is_applying, false);
    }
}

/* Exact records are limited by their rate, so only sampled ones count against the budget. */
static uint32_t submit(struct hs_span change, bool may_open)
{
    bool is_ours = hs_thread.busy++;
    uint64_t size = change.end - change.start, begun = 0;
    if (may_open && !is_ours) {
        bool is_exact = may_be_exact();
        change.weight = is_exact ? size : draw_weight(size);
        begun = change.weight && !is_exact ? hs_pace_begin_work() : 0;
    }
    change.stack = change.weight ? hs_capture(HS_HEAP_MMAP) : 0;
    uint32_t number = enqueue(&change);
    apply_unless_another_does();
    hs_pace_end_work(begun);
    hs_thread.busy--;
    return number;
}

void hs_mappings_map(uintptr_t start, uintptr_t end, enum hs_access access)
{
    if (access == HS_ACCESS_UNTRACKED && hs_spans_taken() == 0)
        return;
    uint64_t ticket = HS_ADD(last_ticket, 1);
    submit((struct hs_span){.action = MAP, .start = start, .end = end, .access = access, .ticket = ticket},
           access == HS_ACCESS_OPEN);
}

void hs_mappings_protect(uintptr_t start, uintptr_t end, enum hs_access access)
{
    if (hs_spans_taken())
        submit((struct hs_span){.action = PROTECT, .start = start, .end = end, .access = access},
               access == HS_ACCESS_OPEN);
}

uint64_t hs_mappings_ticket(void)
{
    return HS_LOAD(last_ticket);
}

void hs_mappings_unmap(uintptr_t start, uintptr_t end, uint64_t ticket)
{
    if (hs_spans_taken())
        submit((struct hs_span){.action = UNMAP, .start = start, .end = end, .ticket = ticket}, false);
}

uint32_t hs_mappings_begin_move(uintptr_t start, uintptr_t end)
{
    struct hs_span change = {.action = BEGIN_MOVE, .start = start, .end = end, .ticket = hs_mappings_ticket()};
    return hs_spans_taken() ? submit(change, false) : 0;
}

void hs_mappings_end_move(uint32_t move, uintptr_t start, uintptr_t end)
{
    if (!move)
        return;
    uint64_t ticket = HS_ADD(last_ticket, 1);
    submit((struct hs_span){.action = END_MOVE, .start = start, .end = end, .source = move, .ticket = ticket},
           start < end);
}

/* Changes that other threads had under way are dropped: their stacks are in the parent's ledger. */
void hs_mappings_after_fork(void)
{
    if (is_applying || (uint32_t)queue.head)
        hs_spans_repair();
    queue = (struct hs_list){0};
    is_applying = false;
    exact_until = 0;
}

void hs_mappings_stop(void)
{
    hs_spans_stop();
    hs_mappings_after_fork();
}
