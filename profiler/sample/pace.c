#include "profiler/sample/pace.h"

#include "profiler/arch/cpu.h"

#define WIDEST_INTERVAL (UINT64_C(1) << 40)
#define WINDOW (HS_SECOND / 20)
#define MILLION 1000000

enum {
    /* What the cycle counter misses: the hook's slow path, the next gap and the host's disturbed caches. */
    UNSEEN_CYCLES = 300,
    /* Longer work was most likely interrupted by the scheduler. */
    MOST_CYCLES = 200000,
    /* A burst may overspend by this many windows' allowance before gaps widen. */
    BURST_WINDOWS = 4,
    MOST_CHANGE = 64,
};

static bool timing_forbidden;

/* Shares are ratios of cycles, so the counter needs no calibration. */
static struct {
    uint64_t budget;
    uint64_t for_budget, for_room;
    uint64_t spent, window_start, window_cycle;
    uint64_t overspent; /* nanoseconds */
} pace;

static void publish_interval(void)
{
    struct hs_ledger_header *header = hs_ledger.header;
    uint64_t chosen = header->settings.sample_bytes, for_budget = HS_LOAD(pace.for_budget);
    uint64_t for_room = HS_LOAD(pace.for_room), interval = HS_MAX(chosen, HS_MAX(for_budget, for_room));
    HS_STORE(header->interval, interval);
    hs_raise(&header->widest_interval, interval);
    HS_SET_BITS(header->flags, (for_budget > chosen ? HS_LEDGER_WIDENED_FOR_BUDGET : 0) |
                                   (for_room > chosen ? HS_LEDGER_WIDENED_FOR_ROOM : 0));
}

void hs_pace_start(void)
{
    pace = (__typeof__(pace)){.budget = timing_forbidden ? 0 : hs_ledger.header->settings.budget};
    pace.window_cycle = pace.budget ? hs_cycles() : 0;
    publish_interval();
}

void hs_pace_stop_timing(void)
{
    timing_forbidden = true;
    HS_STORE(pace.budget, 0);
}

uint64_t hs_pace_begin_work(void)
{
    return HS_LOAD(pace.budget) ? hs_cycles() : 0;
}

/* Aims at half the budget, and leaves the interval alone between a quarter and three quarters. */
static HS_COLD void end_window(uint64_t now, uint64_t length, uint64_t cycle)
{
    uint64_t budget = HS_LOAD(pace.budget), cycles = cycle - HS_EXCHANGE(pace.window_cycle, cycle);
    uint64_t share = (uint64_t)((hs_wide)HS_EXCHANGE(pace.spent, 0) * MILLION / HS_MAX(cycles, 1));
    uint64_t cost = HS_LOAD(pace.overspent) + length / MILLION * share, allowed = length / MILLION * (budget * 3 / 4);
    uint64_t burst = BURST_WINDOWS * WINDOW / MILLION * budget;
    uint64_t overspent = HS_MIN(cost - HS_MIN(cost, allowed), 2 * burst);
    HS_STORE(pace.overspent, overspent);

    bool too_dear = share > budget * 3 / 4 && overspent > burst;
    if (now < HS_SECOND || budget == 0 || !(too_dear || share < budget / 4))
        return;
    uint64_t interval = hs_pace_interval();
    hs_wide wanted = (hs_wide)interval * share * 2 / budget;
    wanted = HS_MIN(HS_MAX(wanted, interval / MOST_CHANGE), interval * MOST_CHANGE);
    HS_STORE(pace.for_budget, (uint64_t)HS_MIN(wanted + too_dear, WIDEST_INTERVAL));
    publish_interval();
}

void hs_pace_end_work(uint64_t begun)
{
    if (!begun)
        return;
    uint64_t cycle = hs_cycles();
    HS_ADD(pace.spent, HS_MIN(cycle - begun, MOST_CYCLES) + UNSEEN_CYCLES);
    uint64_t start = HS_LOAD(pace.window_start), now = hs_ledger_time();
    if (now >= start + WINDOW && HS_REPLACE(pace.window_start, start, now))
        end_window(now, now - start, cycle);
}

/* From three quarters full, the interval is such that doubling the heap takes under a fifth of the room that is left.
 * It is a power of two, so that it seldom changes. */
void hs_pace_note_room(uint64_t taken, uint64_t capacity)
{
    uint64_t interval = 0;
    if (HS_UNLIKELY(taken > capacity / 4 * 3)) {
        uint64_t live = HS_LOAD(hs_ledger.header->live_bytes[HS_MARK_PEAK]), left = capacity - HS_MIN(taken, capacity);
        uint64_t wanted = HS_MIN(4 * live / (left + 1), WIDEST_INTERVAL / 2);
        interval = UINT64_C(2) << (63 - __builtin_clzll(wanted | 1));
    }
    if (HS_UNLIKELY(interval != HS_LOAD(pace.for_room))) {
        HS_STORE(pace.for_room, interval);
        publish_interval();
    }
}
