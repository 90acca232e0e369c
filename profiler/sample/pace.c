#include "profiler/sample/pace.h"

#include "profiler/arch/cpu.h"
#include "profiler/sample/sampler.h"

/* Unless the user's interval is wider. Touching this much memory takes far longer than a gap's end or a sample does. */
#define WIDEST_FOR_GAPS (UINT64_C(2) << 20)
#define WIDEST_FOR_BUDGET (UINT64_C(128) << 20)
#define WIDEST_FOR_ROOM (UINT64_C(1) << 40)
#define WINDOW (HS_SECOND / 20)
/* After this long without a picked block, a storm is over. */
#define CALM (HS_SECOND / 2)
#define MILLION 1000000

enum {
    /* What the cycle counter misses: the hook's slow path, the sample's free and the host's disturbed caches. */
    UNSEEN_CYCLES = 500,
    /* Longer work was most likely interrupted by the scheduler. */
    MOST_CYCLES = 200000,
    /* A burst may overspend by this many windows' allowance before the interval widens. */
    BURST_WINDOWS = 4,
    MOST_CHANGE = 64,
    /* Sizes are classed by their power of two. In each second, a class is not thinned until it has spent this many
     * cycles for each millionth of the budget: about a thirtieth of it. So a storm leaves other sizes in sight. */
    SIZE_CLASSES = 64,
    CLASS_CYCLES = 100,
};

/* Shares are ratios of cycles, so the counter needs no calibration. */
struct account {
    uint64_t interval; /* that the budget asks for; widened only if above the user's */
    uint64_t spent, window_start, window_cycle;
    uint64_t overspent; /* nanoseconds */
    uint64_t spent_by_class[SIZE_CLASSES];
};

static struct account accounts[HS_PACE_COUNT];
static uint64_t chosen, for_room;
static uint32_t timing_bans;
static __thread uint64_t *payer; /* for the sample that was last admitted; NULL if its work is not timed */

uint64_t hs_pace_gap_interval;
bool hs_pace_may_thin;

static uint64_t budget_now(void)
{
    uint64_t budget = hs_ledger.header->settings.budget;
    return budget && !HS_LOAD(timing_bans) ? budget : 0;
}

static void publish_interval(void)
{
    struct hs_ledger_header *header = hs_ledger.header;
    uint64_t for_budget = HS_LOAD(accounts[HS_PACE_BLOCKS].interval), calm = HS_MAX(chosen, HS_LOAD(for_room));
    uint64_t interval = HS_MAX(calm, for_budget);
    HS_STORE(hs_pace_gap_interval, HS_MAX(chosen, HS_MIN(interval, WIDEST_FOR_GAPS)));
    HS_STORE(hs_pace_may_thin, header->settings.budget || calm > chosen);
    HS_STORE(header->calm_interval, calm);
    HS_STORE(header->interval, interval);
    hs_raise(&header->widest_interval, interval);
    HS_SET_BITS(header->flags, (for_budget > chosen ? HS_LEDGER_WIDENED_FOR_BUDGET : 0) |
                                   (calm > chosen ? HS_LEDGER_WIDENED_FOR_ROOM : 0));
}

void hs_pace_start(void)
{
    chosen = hs_ledger.header->settings.sample_bytes;
    for_room = 0;
    for (unsigned pace = 0; pace < HS_PACE_COUNT; pace++)
        accounts[pace] = (struct account){.interval = chosen, .window_cycle = budget_now() ? hs_cycles() : 0};
    publish_interval();
}

void hs_pace_forbid_timing(void)
{
    HS_ADD(timing_bans, 1);
}

void hs_pace_allow_timing(void)
{
    HS_SUBTRACT(timing_bans, 1);
}

/* Aims at half the budget, and leaves the interval alone between a quarter and three quarters. */
static uint64_t next_interval(struct account *account, uint64_t budget, uint64_t length)
{
    uint64_t cycle = hs_cycles(), cycles = cycle - HS_EXCHANGE(account->window_cycle, cycle);
    uint64_t share = (uint64_t)((hs_wide)HS_EXCHANGE(account->spent, 0) * MILLION / HS_MAX(cycles, 1));
    uint64_t cost = HS_LOAD(account->overspent) + length / MILLION * share;
    uint64_t allowed = length / MILLION * (budget * 3 / 4), burst = BURST_WINDOWS * WINDOW / MILLION * budget;
    uint64_t overspent = HS_MIN(cost - HS_MIN(cost, allowed), 2 * burst);
    HS_STORE(account->overspent, overspent);

    uint64_t interval = HS_LOAD(account->interval);
    bool too_dear = share > budget * 3 / 4 && overspent > burst;
    if (!too_dear && share >= budget / 4)
        return interval;
    hs_wide wanted = (hs_wide)interval * share * 2 / budget;
    wanted = HS_MIN(HS_MAX(wanted, interval / MOST_CHANGE), interval * MOST_CHANGE);
    return (uint64_t)HS_MIN(wanted + too_dear, WIDEST_FOR_BUDGET);
}

/* A process's first second is never widened: starting is a storm in most programs. */
static HS_COLD void end_window(struct account *account, uint64_t budget, uint64_t start, uint64_t now)
{
    uint64_t wanted = next_interval(account, budget, now - start);
    HS_STORE(account->interval, now < HS_SECOND || now - start > CALM ? chosen : HS_MAX(wanted, chosen));
    if (now / HS_SECOND != start / HS_SECOND)
        for (unsigned i = 0; i < SIZE_CLASSES; i++)
            HS_STORE(account->spent_by_class[i], 0);
    if (account == &accounts[HS_PACE_BLOCKS]) {
        HS_STORE(hs_ledger.header->widened_until, now + CALM);
        publish_interval();
    } else {
        hs_raise(&hs_ledger.header->widest_mapping_interval, HS_LOAD(account->interval));
    }
}

/* The interval that the budget sets for this block. Also chooses who pays for it: only work that a wider interval
 * would spare counts towards widening. */
static HS_NOINLINE uint64_t interval_for(struct account *account, uint64_t budget, uint64_t size)
{
    uint64_t start = HS_LOAD(account->window_start), now = hs_ledger_time();
    if (now >= start + WINDOW && HS_REPLACE(account->window_start, start, now))
        end_window(account, budget, start, now);
    if (size >= WIDEST_FOR_BUDGET / 2)
        return 0;
    uint64_t *spent_by_class = &account->spent_by_class[63 - __builtin_clzll(size)];
    bool is_spared = HS_LOAD(*spent_by_class) < budget * CLASS_CYCLES;
    payer = is_spared ? spent_by_class : &account->spent;
    return is_spared ? 0 : HS_LOAD(account->interval);
}

/* A block is kept with the chance weight / interval, and then stands for the whole interval. */
uint64_t hs_pace_thin(enum hs_pace pace, uint64_t size, uint64_t weight)
{
    uint64_t budget = budget_now(), interval = HS_LOAD(for_room);
    payer = NULL;
    if (budget) {
        uint64_t for_budget = interval_for(&accounts[pace], budget, size);
        interval = HS_MAX(interval, for_budget);
    }
    if (HS_LIKELY(weight >= interval))
        return weight;
    return (uint64_t)((hs_wide)hs_sampler_random() * interval >> 64) < weight ? interval : 0;
}

bool hs_pace_is_widened(enum hs_pace pace)
{
    return HS_LOAD(accounts[pace].interval) > chosen;
}

uint64_t hs_pace_begin_work(void)
{
    return payer && !HS_LOAD(timing_bans) ? hs_cycles() : 0;
}

/* A signal handler's own sample may have taken the payer away. */
void hs_pace_end_work(uint64_t begun)
{
    uint64_t *spent = payer;
    if (begun && spent)
        HS_ADD(*spent, HS_MIN(hs_cycles() - begun, MOST_CYCLES) + UNSEEN_CYCLES);
}

/* From three quarters full, the interval is such that doubling the heap takes under a fifth of the room that is left.
 * It is a power of two, so that it seldom changes. */
void hs_pace_note_room(uint64_t taken, uint64_t capacity)
{
    uint64_t interval = 0;
    if (HS_UNLIKELY(taken > capacity / 4 * 3)) {
        uint64_t live = HS_LOAD(hs_ledger.header->live_bytes[HS_MARK_PEAK]), left = capacity - HS_MIN(taken, capacity);
        uint64_t wanted = HS_MIN(4 * live / (left + 1), WIDEST_FOR_ROOM / 2);
        interval = UINT64_C(2) << (63 - __builtin_clzll(wanted | 1));
    }
    if (HS_UNLIKELY(interval != HS_LOAD(for_room))) {
        HS_STORE(for_room, interval);
        publish_interval();
    }
}
