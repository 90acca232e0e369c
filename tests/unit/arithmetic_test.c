/* The sampler's fixed-point mathematics against libm's. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "profiler/sample/arithmetic.h"

static const uint64_t intervals[] = {2, 100, 4096, 524288, UINT64_C(1) << 33, UINT64_C(1) << 40};

static void gaps_are_the_exponential_quantiles(void **unused)
{
    (void)unused;
    uint64_t state = 1;
    for (int i = 0; i < 600000; i++) {
        uint64_t interval = intervals[i % HS_COUNT(intervals)], random = hs_random(&state) >> (i % 61) | 1;
        double truth = -log(ldexp((double)random, -64)) * (double)interval;
        assert_true(fabs((double)hs_exponential_gap(interval, random) - 0.5 - truth) <= 0.5 + 1e-7 * (double)interval);
    }
}

static void weights_average_to_size_over_chance(void **unused)
{
    (void)unused;
    enum { ROUNDINGS = 1024 };
    for (size_t i = 0; i < HS_COUNT(intervals); i++) {
        for (uint64_t size = 1; size < 40 * intervals[i]; size += size / 8 + 1) {
            double sum = 0, truth = (double)size / -expm1(-(double)size / (double)intervals[i]);
            for (uint64_t rounding = 0; rounding < ROUNDINGS; rounding++) {
                uint64_t weight = hs_weight(size, intervals[i], rounding * (UINT64_MAX / ROUNDINGS));
                assert_true(weight >= size);
                sum += (double)weight;
            }
            assert_true(fabs(sum / ROUNDINGS - truth) <= 2.0 / ROUNDINGS + 2e-6 * truth);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gaps_are_the_exponential_quantiles),
                                       cmocka_unit_test(weights_average_to_size_over_chance)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
