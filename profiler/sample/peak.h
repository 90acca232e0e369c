/* The live totals, and whether one of them is a new peak.
 *
 * A sample that was taken under a widened interval may stand for far more than its block. Among the millions of blocks
 * of a storm some are sure to be that lucky, so a total counts as a peak only by what is left of it after a few
 * standard deviations of such samples. Without them, every new highest total is a peak. Any thread may call. */
#ifndef HS_SAMPLE_PEAK_H
#define HS_SAMPLE_PEAK_H

#include "profiler/ledger/ledger.h"

/* `peak` is HS_MARK_PEAK or HS_MARK_MAPPING_PEAK. True if the total is now a peak, whose mark the caller moves. */
bool hs_peak_add(enum hs_mark_kind peak, uint64_t size, uint64_t weight);
void hs_peak_subtract(enum hs_mark_kind peak, uint64_t size, uint64_t weight);

/* For a fork child, before it adds what it inherited. */
void hs_peak_forget(void);

#endif
