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
    hs_thread.interval = 0;
}

void hs_sampler_draw_gap(void)
{
    uint64_t interval = hs_thread.interval = HS_LOAD(hs_pace_gap_interval);
    hs_thread.countdown = interval == 1 ? 0 : hs_exponential_gap(interval, hs_sampler_random());
}

bool hs_sampler_decide(uint64_t size, uint64_t *weight)
{
    if (HS_UNLIKELY(hs_thread.interval == 0)) {
        hs_sampler_draw_gap();
        if (!hs_sampler_due(size))
            return false;
    }
    *weight = size ? hs_pace_admit(HS_PACE_BLOCKS, size, hs_weight(size, hs_thread.interval, hs_sampler_random())) : 0;
    hs_sampler_draw_gap();
    return *weight || size == 0;
}
