/* Decides which allocations are sampled: each thread counts bytes down through exponential gaps. */
#ifndef HS_SAMPLE_SAMPLER_H
#define HS_SAMPLE_SAMPLER_H

#include "profiler/arch/cpu.h"

/* Zero is a valid start: the first allocation then takes the slow path, which draws the first gap. */
struct hs_thread {
    uint64_t countdown;
    uint64_t interval; /* from which the gap was drawn; 0 if there is no gap */
    uint64_t random;
    uintptr_t hidden_last_sample; /* its address, complemented */
    uint32_t label;
    uint32_t busy; /* above 0 inside the library: what it or a runtime allocates for us is not sampled */
};

extern HS_HIDDEN __thread struct hs_thread hs_thread;

/* The fast path. If it says yes, hs_sampler_decide or hs_sampler_skip must follow at once. */
HS_INLINE bool hs_sampler_due(uint64_t size)
{
    return HS_UNLIKELY(hs_count_down(&hs_thread.countdown, size));
}

/* Draws the next gap, and says whether this block is a sample, and of what weight. Needs a ledger. */
bool hs_sampler_decide(uint64_t size, uint64_t *weight);
/* Starts a gap now, so that the next block that is due is a sample. Needs no ledger of this process's own. */
void hs_sampler_draw_gap(void);
/* Counts down `bytes` without sampling. */
void hs_sampler_skip(uint64_t bytes);

/* The threads' streams follow from this, in the order in which they first allocate. Restarts the calling thread's. */
void hs_sampler_seed(uint64_t seed);
uint64_t hs_sampler_random(void);

#endif
