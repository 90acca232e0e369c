#include "profiler/runtime/ruby/windows.h"

#include "profiler/process/process.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/sampler.h"

static uint64_t random_below(uint64_t bound)
{
    return (uint64_t)((hs_wide)hs_sampler_random() * bound >> 64);
}

/* True if there was a pick. The caller then has its stack's pin. */
static bool take_pick(struct hs_window *window, struct hs_block *pick)
{
    *pick = window->pick;
    window->pick.address = 0;
    return pick->address && hs_process_ready() && window->ledger == hs_ledger.header->id;
}

static uint64_t weight_of(const struct hs_window *window)
{
    return HS_MAX(window->counted, window->interval);
}

/* A pick outlasts the next bytes with the chance that keeps the draw even: its weight now, over its weight then. */
void hs_window_pick(struct hs_window *window, uint32_t heap, uintptr_t object, uint64_t size)
{
    HS_VISIT;
    enum { STEPS = 1 << 24 };
    struct hs_block earlier;
    window->next_pick = (uint64_t)((hs_wide)weight_of(window) * STEPS / (1 + random_below(STEPS)));
    if (take_pick(window, &earlier))
        hs_stacks_unpin(earlier.stack);
    if (hs_thread.busy || !hs_process_ready())
        return;
    hs_thread.busy++;
    window->pick = (struct hs_block){.heap = heap, .stack = hs_capture(heap), .address = object, .size = size};
    window->ledger = hs_ledger.header->id;
    hs_thread.busy--;
}

/* It is born now, since readers take the order of samples for the order of their births. */
static void record(struct hs_block *pick, uint64_t weight)
{
    if (!(pick->weight = hs_pace_admit(HS_PACE_BLOCKS, pick->size, weight))) {
        hs_stacks_unpin(pick->stack);
        return;
    }
    pick->born = hs_ledger_time();
    hs_stacks_count(pick->stack, pick->size, pick->weight);
    uint32_t sample = hs_live_add(pick);
    if (sample)
        hs_live_attach(sample);
}

/* So that no sample stands for more than 8 MB of the smallest slots. */
static uint32_t share_for(const struct hs_window *window, uint64_t births)
{
    enum { MOST_BIRTHS_A_SAMPLE = 200000 };
    return (uint32_t)HS_MIN(HS_MAX(MOST_BIRTHS_A_SAMPLE / (births + 1), 1), window->usual_share);
}

static void draw(struct hs_window *window, uint32_t share)
{
    window->share = share;
    window->births = 0;
    window->kind = share == 1 ? HS_WINDOW_WHOLE : random_below(share) == 0 ? HS_WINDOW_DRAWN : HS_WINDOW_UNWATCHED;
    if (window->kind == HS_WINDOW_DRAWN) {
        window->counted = 0;
        window->interval = HS_LOAD(hs_pace_gap_interval);
        window->next_pick = random_below(window->interval);
    }
}

void hs_window_turn(struct hs_window *window)
{
    if (window->pick.address) {
        HS_VISIT;
        struct hs_block pick;
        if (take_pick(window, &pick)) {
            hs_thread.busy++;
            record(&pick, weight_of(window));
            hs_thread.busy--;
        }
    }
    draw(window, share_for(window, window->births));
}

void hs_window_expect(struct hs_window *window, uint64_t births)
{
    if (share_for(window, births) < window->share)
        draw(window, share_for(window, births));
}

void hs_window_drop(struct hs_window *window)
{
    HS_VISIT;
    struct hs_block pick;
    if (take_pick(window, &pick))
        hs_stacks_unpin(pick.stack);
    if (window->kind == HS_WINDOW_DRAWN)
        window->kind = HS_WINDOW_UNWATCHED;
}
