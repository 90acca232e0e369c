#include "exporter/analysis/estimate.h"

#include <math.h>
#include <string.h>

/* A Poisson count with this mean is 0 one time in 20. */
#define MEAN_OF_NONE 3.0

int64_t hs_round(double value)
{
    return llround(fmax(-0x1p63, fmin(value, 0x1.fffffffffffffp62)));
}

double hs_normal_tail(double deviations)
{
    return erfc(deviations / M_SQRT2) / 2;
}

double hs_normal_deviations(double chance)
{
    double low = 0, high = 16;
    while (high - low > 1e-6)
        *(hs_normal_tail((low + high) / 2) > chance ? &low : &high) = (low + high) / 2;
    return high;
}

/* Wilson and Hilferty's cube-root form of a gamma quantile. */
static double gamma_quantile(double shape, double deviations)
{
    return shape * pow(fmax(0, 1 - 1 / (9 * shape) + deviations / (3 * sqrt(shape))), 3);
}

/* The sum is taken as `count` equal Poisson events with the same mean and variance, and gets Jeffreys' interval. */
struct hs_interval hs_estimate_interval(struct hs_estimate estimate)
{
    double below = HS_DEVIATIONS_95 * sqrt(estimate.variance), above = below;
    if (estimate.variance > 0 && estimate.sampled > 0) {
        double step = estimate.variance / estimate.sampled, count = estimate.sampled / step;
        if (count >= 0.5) { /* fewer than one event is what is left of a difference */
            below = step * (count - gamma_quantile(count + 0.5, -HS_DEVIATIONS_95));
            above = step * (gamma_quantile(count + 0.5, HS_DEVIATIONS_95) - count);
        }
    }
    return (struct hs_interval){hs_subtract(estimate.value, hs_round(below)), hs_add(estimate.value, hs_round(above))};
}

/* The mean number of bytes between samples, at its widest. Mappings are all recorded, unless the fact says otherwise.
 */
static int64_t widest_interval(const struct hs_profile *profile)
{
    if (g_strcmp0(hs_profile_fact(profile, "view"), "mmap") == 0)
        return hs_profile_fact_number(profile, "widest_mapping_bytes", 0);
    int64_t period = strcmp(profile->period_type.unit, "bytes") == 0 ? profile->period : 0;
    return hs_profile_fact_number(profile, "widest_sample_bytes", period);
}

int64_t hs_most_unseen(const struct hs_profile *profile)
{
    int64_t interval = widest_interval(profile);
    return interval > 1 ? hs_round(MEAN_OF_NONE * (double)interval) : 0;
}

/* The bound on objects takes them all to be of one byte, so it serves only where there is nothing else to go by. */
struct hs_interval hs_total_interval(const struct hs_profile *profile, uint32_t type, struct hs_estimate total)
{
    struct hs_interval interval = hs_estimate_interval(total);
    if (strcmp(profile->types[type].unit, "bytes") == 0 || total.variance == 0)
        interval.high = MAX(interval.high, hs_add(total.value, hs_most_unseen(profile)));
    return interval;
}
