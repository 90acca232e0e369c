#include "profiler/sample/sampler.h"

#include "profiler/sample/arithmetic.h"
#include "profiler/sample/pace.h"

__thread struct hs_thread hs_thread;

static uint64_t next_stream;

void hs_sampler_seed(uint64_t seed)
{
    HS_STORE(next_stream, hs_random(&seed));
    hs_thread.random = 0;
    hs_sampler_skip(0);
}

uint64_t hs_sampler_random(void)
{
    if (HS_UNLIKELY(hs_thread.random == 0)) {
        uint64_t stream = HS_ADD(next_stream, 1);
        hs_thread.random = hs_random(&stream);
    }
    return hs_random(&hs_thread.random);
}

void hs_sampler_skip(uint64_t bytes)
{
    hs_thread.countdown = bytes;
    hs_thread.gap_beyond = hs_thread.interval = 0;
}

/* A widened gap is counted in part, and then drawn again. Gaps have no memory, so that is free of bias, and a thread
 * does not sit out a huge gap long after the storm that caused it. */
static void draw_gap(void)
{
    uint64_t interval = hs_thread.interval = hs_pace_interval();
    uint64_t gap = interval == 1 ? 0 : hs_exponential_gap(interval, hs_sampler_random());
    bool widened = interval > hs_ledger.header->settings.sample_bytes;
    hs_thread.countdown = widened ? HS_MIN(gap, interval / 4 + 1) : gap;
    hs_thread.gap_beyond = gap - hs_thread.countdown;
}

bool hs_sampler_decide(uint64_t size, uint64_t *weight)
{
    if (HS_UNLIKELY(hs_thread.interval == 0)) {
        draw_gap();
        if (!hs_sampler_due(size))
            return false;
    }
    uint64_t overshoot = -hs_thread.countdown;
    bool sampled = overshoot >= hs_thread.gap_beyond;
    if (sampled)
        *weight = hs_weight(size, hs_thread.interval, hs_sampler_random());
    draw_gap();
    return sampled;
}
