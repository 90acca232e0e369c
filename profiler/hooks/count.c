#include "profiler/hooks/count.h"

#include "profiler/hooks/allocator.h"
#include "profiler/process/process.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/live.h"
#include "profiler/sample/pace.h"

/* An address that is still in the table was either just counted by a hook below this one, or freed unseen. */
static HS_NOINLINE bool is_counted_already(uint32_t heap, uintptr_t address, uint64_t size)
{
    uint32_t sample = hs_live_find(heap, address);
    if (sample && hs_thread.hidden_last_sample == ~address && hs_live_block(sample).size >= size)
        return true;
    if (sample && (sample = hs_live_detach(heap, address)))
        hs_live_end(sample);
    return false;
}

static void take_sample(struct hs_block *block)
{
    if (hs_address_may_matter((const void *)block->address) &&
        is_counted_already(block->heap, block->address, block->size))
        return;
    hs_thread.hidden_last_sample = ~block->address;
    block->stack = hs_capture(block->heap);
    block->born = hs_ledger_time();
    hs_stacks_count(block->stack, block->size, block->weight);
    uint32_t sample = hs_live_add(block);
    if (sample)
        hs_live_attach(sample);
    if (HS_UNLIKELY(HS_LOAD(hs_ledger.header->watch_failures)))
        hs_allocator_watch_failures();
}

void hs_count_due(uint32_t heap, const void *address, uint64_t size)
{
    HS_VISIT;
    if (!hs_process_ready()) {
        hs_sampler_skip(hs_process_rest());
        return;
    }
    struct hs_block block = {.heap = heap, .address = (uintptr_t)address, .size = size};
    bool is_ours = hs_thread.busy++;
    if (hs_sampler_decide(size, &block.weight) && !is_ours) {
        uint64_t begun = hs_pace_begin_work();
        take_sample(&block);
        hs_pace_end_work(begun);
    }
    hs_thread.busy--;
}

uint32_t hs_count_detach(uint32_t heap, const void *block)
{
    hs_visit_begin();
    uint32_t sample = hs_process_ready() ? hs_live_detach(heap, (uintptr_t)block) : 0;
    if (!sample)
        hs_visit_end();
    return sample;
}

void hs_count_settle(uint32_t sample, bool is_gone)
{
    if (hs_process_ready()) {
        hs_thread.busy++;
        if (is_gone)
            hs_live_end(sample);
        else
            hs_live_attach(sample);
        hs_thread.busy--;
    }
    hs_visit_end();
}

void hs_count_drop(uint32_t heap, const void *block)
{
    uint32_t sample = hs_count_detach(heap, block);
    if (sample)
        hs_count_settle(sample, true);
}

void hs_count_free_within(uint32_t heap, const char *start, size_t size)
{
    for (const char *part = start, *end = start + size; part < end; part += HS_FILTER_STRIDE) {
        const char *last = HS_MIN(part + HS_FILTER_STRIDE, end) - 1;
        if (hs_address_has_neighbour(part) || hs_address_has_neighbour(last))
            for (const char *block = part; block <= last; block += HS_WORD)
                hs_count_free(heap, block);
    }
}

/* While one thread stores its failure, those of others are only counted: a size must stay with its own stack. */
static void store_failure(uint64_t size, uint32_t stack)
{
    struct hs_ledger_header *header = hs_ledger.header;
    if (HS_EXCHANGE(header->failed_pair, HS_PAIR_BUSY) != HS_PAIR_BUSY) {
        uint64_t checked = (uint64_t)hs_stack_at(stack)->check << 32 | stack;
        HS_STORE(header->failed_size, size);
        stack = (uint32_t)HS_EXCHANGE(header->failed_stack, checked);
        HS_STORE(header->failed_pair, hs_failed_pair(size, checked));
    }
    hs_live_mark(HS_MARK_FAILURE);
    hs_stacks_unpin(stack);
}

HS_COLD void hs_count_failure(uint32_t heap, uint64_t size)
{
    HS_VISIT;
    if (size == 0 || !hs_process_ready() || hs_thread.busy)
        return;
    hs_thread.busy++;
    store_failure(size, hs_capture(heap));
    hs_thread.busy--;
}
