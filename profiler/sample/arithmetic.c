#include "profiler/sample/arithmetic.h"

/* Numbers have 32 bits after the point. */
#define ONE (UINT64_C(1) << 32)
#define LOGARITHM_OF_TWO UINT64_C(2977044472)

/* The product of the two must be below 1. */
HS_INLINE uint64_t times(uint64_t left, uint64_t right)
{
    return left * right >> 32;
}

/* With the random number as 2^-zeros * fraction: -ln(fraction) = 2 atanh(ratio), and the ratio is at most 1/3. */
uint64_t hs_exponential_gap(uint64_t interval, uint64_t random)
{
    unsigned zeros = (unsigned)__builtin_clzll(random | 1);
    uint64_t fraction = (random | 1) << zeros >> 32;
    uint64_t ratio = ((ONE - fraction) << 32) / (ONE + fraction), square = times(ratio, ratio), series = 0;
#pragma GCC unroll 8
    for (int power = 13; power > 0; power -= 2)
        series = ONE / (unsigned)power + times(series, square);
    uint64_t exponential = zeros * LOGARITHM_OF_TWO + 2 * times(ratio, series);
    return (uint64_t)((hs_wide)interval * exponential >> 32) + 1;
}

/* x / (1 - e^-x) for x below 1, to within a millionth. */
static uint64_t intervals_per_small_block(uint64_t x)
{
    uint64_t square = times(x, x);
    return ONE + x / 2 + times(square, ONE / 12 - times(square, ONE / 720 - square / 30240));
}

/* e^-x for x from 1 to 24, as (e^(-x/32))^32. */
static uint64_t chance_to_miss(uint64_t x)
{
    uint64_t result = ONE - 1;
#pragma GCC unroll 16
    for (unsigned term = 10; term > 0; term--)
        result = ONE - times(x / 32, result) / term;
    for (unsigned squarings = 0; squarings < 5; squarings++)
        result = times(result, result);
    return result;
}

uint64_t hs_weight(uint64_t size, uint64_t interval, uint64_t random)
{
    if (interval == 1 || size >= 24 * interval)
        return size;
    uint64_t x = size < ONE ? (size << 32) / interval : (uint64_t)(((hs_wide)size << 32) / interval);
    hs_wide weight = x < ONE ? (hs_wide)interval * intervals_per_small_block(x)
                             : (hs_wide)size * 2 * ((ONE << 31) / (ONE - chance_to_miss(x)));
    return (uint64_t)((weight + (random >> 32)) >> 32);
}
