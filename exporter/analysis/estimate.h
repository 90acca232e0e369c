/* Sums of sampled values, and their 95% intervals. */
#ifndef HS_ANALYSIS_ESTIMATE_H
#define HS_ANALYSIS_ESTIMATE_H

#include "exporter/profile/merge.h"

/* Half the width of a 95% interval, in standard deviations. */
#define HS_DEVIATIONS_95 1.959964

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

/* The most bytes, and so the most blocks, that leave no sample, 95 times in 100. It is 0 if the profile is exact. */
int64_t hs_most_unseen(const struct hs_profile *profile);
/* For the sum of all rows, which may be none. Its samples may all be certain, and yet small blocks be missing. */
struct hs_interval hs_total_interval(const struct hs_profile *profile, uint32_t type, struct hs_estimate total);

/* The chance that a standard normal value exceeds `deviations`. */
double hs_normal_tail(double deviations);
/* Its inverse, for a chance of at most a half. */
double hs_normal_deviations(double chance);

/* Rounds, and stays within the type's range. */
int64_t hs_round(double value);

#endif
