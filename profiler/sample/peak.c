#include "profiler/sample/peak.h"

#include "profiler/sample/pace.h"

/* A storm tries its luck again and again. What it has left behind was drawn only once. */
enum { DEVIATIONS_IN_A_STORM = 4, DEVIATIONS_AFTERWARDS = 2, UNIT_BYTES = 1 << 16 };

static struct {
    uint64_t variance; /* of the live samples from widened intervals, in units squared */
    uint64_t assured;  /* the total at the peak, less its deviations */
} peaks[HS_MARK_MAPPING_PEAK + 1];

/* At the user's interval, a weight exceeds its size by at most that interval. */
HS_INLINE bool is_heavy(uint64_t size, uint64_t weight)
{
    return HS_UNLIKELY(weight - size > hs_ledger.header->settings.sample_bytes);
}

static uint64_t variance_of(uint64_t size, uint64_t weight)
{
    return (weight / UNIT_BYTES) * ((weight - size) / UNIT_BYTES);
}

static uint64_t square_root(uint64_t value)
{
    uint64_t root = 0;
    for (uint64_t bit = value ? UINT64_C(1) << (63 - __builtin_clzll(value)) / 2 : 0; bit; bit >>= 1)
        if ((root | bit) * (root | bit) <= value)
            root |= bit;
    return root;
}

static HS_NOINLINE bool raise_peak(enum hs_mark_kind peak, uint64_t total)
{
    bool in_storm = hs_pace_is_widened(peak == HS_MARK_PEAK ? HS_PACE_BLOCKS : HS_PACE_MAPPINGS);
    uint64_t deviation = square_root(HS_LOAD(peaks[peak].variance)) * UNIT_BYTES;
    uint64_t doubt = deviation * (in_storm ? DEVIATIONS_IN_A_STORM : DEVIATIONS_AFTERWARDS);
    return doubt < total && hs_raise(&peaks[peak].assured, total - doubt) &&
           hs_raise(&hs_ledger.header->marks[peak].value, total);
}

/* The variance rises first and falls last, so that no thread sees a heavy sample in the total without it. */
bool hs_peak_add(enum hs_mark_kind peak, uint64_t size, uint64_t weight)
{
    if (is_heavy(size, weight))
        HS_ADD(peaks[peak].variance, variance_of(size, weight));
    uint64_t total = HS_ADD(hs_ledger.header->live_bytes[peak], weight);
    if (total <= HS_LOAD(hs_ledger.header->marks[peak].value))
        return false;
    return raise_peak(peak, total);
}

void hs_peak_subtract(enum hs_mark_kind peak, uint64_t size, uint64_t weight)
{
    HS_SUBTRACT(hs_ledger.header->live_bytes[peak], weight);
    if (is_heavy(size, weight))
        HS_SUBTRACT(peaks[peak].variance, variance_of(size, weight));
}

void hs_peak_forget(void)
{
    for (size_t peak = 0; peak < HS_COUNT(peaks); peak++)
        peaks[peak].variance = peaks[peak].assured = 0;
}
