/* Sums of sampled values, and their 95% intervals. */
#ifndef HS_ANALYSIS_ESTIMATE_H
#define HS_ANALYSIS_ESTIMATE_H

#include "exporter/profile/merge.h"

struct hs_estimate {
    int64_t value;
    double variance; /* from sampling; 0 if exact or unknown */
    double sampled;  /* the part of `value` that has a variance */
};

struct hs_interval {
    int64_t low, high;
};

static inline void hs_estimate_add(struct hs_estimate *sum, struct hs_estimate part)
{
    sum->value = hs_add(sum->value, part.value);
    sum->variance += part.variance;
    sum->sampled += part.sampled;
}

static inline struct hs_estimate hs_estimate_of(const struct hs_sample *sample, uint32_t type)
{
    double variance = hs_sample_variance(sample, type);
    return (struct hs_estimate){sample->values[type], variance, variance > 0 ? (double)sample->values[type] : 0};
}

/* Holds the truth 95 times in 100, also for a sum of a few samples, where it reaches further up than down. */
struct hs_interval hs_estimate_interval(struct hs_estimate estimate);

/* The chance that a standard normal value exceeds `deviations`. */
double hs_normal_tail(double deviations);
/* Its inverse, for a chance of at most a half. */
double hs_normal_deviations(double chance);

/* Rounds, and stays within the type's range. */
int64_t hs_round(double value);

#endif
