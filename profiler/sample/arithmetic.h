/* The sampler's mathematics, in fixed point: floating point would change the host's flags, or trap. */
#ifndef HS_SAMPLE_ARITHMETIC_H
#define HS_SAMPLE_ARITHMETIC_H

#include "profiler/arch/compiler.h"

/* SplitMix64. */
HS_INLINE uint64_t hs_random(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* An exponential gap of mean `interval`, rounded up, so that it is at most s with probability 1 - e^(-s/interval). */
uint64_t hs_exponential_gap(uint64_t interval, uint64_t random);

/* size / (1 - e^(-size/interval)), rounded up or down at random so that the mean is right. Interval 1 gives `size`. */
uint64_t hs_weight(uint64_t size, uint64_t interval, uint64_t random);

#endif
