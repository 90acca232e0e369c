#include "exporter/analysis/verdict/rule.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A curve's floor is, at each tick, its least level from then on. Bursts and teeth do not lift it. */
struct floor {
    const struct hs_curve *curve;
    unsigned lowest[HS_TICKS + 1]; /* the tick that has that level */
    double wobble;                 /* the variance of a level on the floor, from the ups and downs of the load */
};

/* Successive profiles share their samples, so only those that came or went give a change its sampling variance. */
struct change {
    double bytes;
    double came_variance, went_variance;
};

struct hs_curve hs_curve_of(const struct hs_span *spans, size_t count, unsigned age, const bool *is_seen)
{
    struct hs_curve curve = {.is_seen = is_seen, .spans = spans, .span_count = count, .age = age};
    for (const struct hs_span *span = spans; span && span < spans + count; span++)
        for (unsigned tick = span->from[age]; tick < span->until; tick++)
            curve.level[tick] += span->weight;
    return curve;
}

struct hs_curve hs_curve_at_age(const struct hs_curve *curve, unsigned age)
{
    struct hs_curve aged = hs_curve_of(curve->spans, curve->span_count, age, curve->is_seen);
    aged.work = curve->work;
    return aged;
}

struct hs_curve hs_curve_of_levels(const double *level, const bool *is_seen)
{
    struct hs_curve curve = {.is_seen = is_seen};
    memcpy(curve.level, level, sizeof curve.level);
    return curve;
}

static int by_value(const void *left, const void *right)
{
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

static double floor_at(const struct floor *floor, unsigned tick)
{
    return floor->curve->level[floor->lowest[tick]];
}

/* The deviation of a window's least level is about half the curve's median height above its floor. */
static struct floor floor_of(const struct hs_curve *curve, unsigned start)
{
    struct floor floor = {.curve = curve, .lowest[HS_TICKS] = HS_TICKS};
    double heights[HS_TICKS + 1] = {0};
    unsigned count = 0;
    for (unsigned tick = HS_TICKS; tick-- > 0;) {
        floor.lowest[tick] = curve->level[tick] <= floor_at(&floor, tick + 1) ? tick : floor.lowest[tick + 1];
        if (tick >= start)
            heights[count++] = curve->level[tick] - floor_at(&floor, tick);
    }
    qsort(heights, count, sizeof *heights, by_value);
    floor.wobble = pow(heights[count / 2] / 2, 2);
    return floor;
}

static struct change change_of(const struct floor *floor, unsigned start, unsigned end)
{
    const struct hs_curve *curve = floor->curve;
    struct change change = {.bytes = floor_at(floor, end) - floor_at(floor, start)};
    unsigned before = floor->lowest[start], after = floor->lowest[end];
    for (const struct hs_span *span = curve->spans; span && span < curve->spans + curve->span_count; span++) {
        unsigned from = span->from[curve->age];
        if (before < from && from <= after && after < span->until) {
            change.came_variance += span->variance;
        } else if (from <= before && before < span->until && span->until <= after) {
            change.went_variance += span->variance;
        }
    }
    return change;
}

static double variance_of(const struct floor *floor, struct change change)
{
    return change.came_variance + change.went_variance + floor->wobble;
}

/* The edge after `part` of `parts` equal parts of the ticks from `start` to the end. */
static unsigned edge(unsigned start, unsigned part, unsigned parts)
{
    return start + ((HS_TICKS - start) * part + parts / 2) / parts;
}

static struct hs_growth measure(const struct floor *floor, unsigned start)
{
    struct change whole = change_of(floor, start, HS_TICKS);
    struct hs_growth growth = {
        .age = floor->curve->age, .start = start, .bytes = whole.bytes, .variance = variance_of(floor, whole)};
    unsigned halves = 2 * HS_WINDOWS, flat_halves = 0;
    for (unsigned half = 0; half < halves; half++) {
        double rise = floor_at(floor, edge(start, half + 1, halves)) - floor_at(floor, edge(start, half, halves));
        growth.windows[half / 2] += rise;
        flat_halves += rise <= HS_EVEN * whole.bytes / halves;
    }
    double least = fmin(growth.windows[0], fmin(growth.windows[1], growth.windows[2]));
    growth.is_even = flat_halves <= 1 && least >= HS_EVEN * fmax(growth.windows[0], growth.windows[2]);
    return growth;
}

struct hs_growth hs_measure(const struct hs_curve *curve, unsigned start)
{
    struct floor floor = floor_of(curve, start);
    return measure(&floor, start);
}

unsigned hs_window_edge(unsigned start, unsigned window)
{
    return edge(start, window, HS_WINDOWS);
}

bool hs_reaches(double bytes, double variance, struct hs_bar bar)
{
    return bytes >= bar.bytes && bytes > bar.deviations * sqrt(variance);
}

/* A rise of n samples has the square root of n deviations. */
double hs_visible_pace(double interval, struct hs_bar bar)
{
    return fmax(bar.bytes / HS_COMPARABLE, interval * pow(bar.deviations + HS_LIKELY, 2)) / (1 - HS_WARM_UP);
}

/* By how many deviations `one` exceeds `share` times `other`. */
static double excess(const struct floor *floor, struct change one, double share, struct change other)
{
    return (one.bytes - share * other.bytes) /
           sqrt(variance_of(floor, one) + share * share * variance_of(floor, other) + 1);
}

/* The load of the last window, as a share of the middle one's. */
static double last_load(const struct hs_curve *curve, unsigned start)
{
    const double *work = curve->work;
    unsigned middle = hs_window_edge(start, 1), last = hs_window_edge(start, 2);
    return work && work[last] > work[middle] ? (work[HS_TICKS] - work[last]) / (work[last] - work[middle]) : 1;
}

/* The rule itself, for one curve from the tick `start` on. */
static struct hs_growth apply_rule(const struct hs_curve *curve, unsigned start, struct hs_bar bar)
{
    struct floor floor = floor_of(curve, start);
    struct hs_growth growth = measure(&floor, start);

    /* The whole rise is significant. */
    if (!hs_reaches(growth.bytes, growth.variance, bar))
        return growth;

    /* The floor rises in each window, by more than it would by chance if as many blocks came as went, and
     * by more than the creep of a level that has no sampling error. */
    struct change windows[HS_WINDOWS];
    for (unsigned i = 0; i < HS_WINDOWS; i++) {
        windows[i] = change_of(&floor, hs_window_edge(start, i), hs_window_edge(start, i + 1));
        if (windows[i].bytes <=
            fmax(HS_LIKELY * sqrt(2 * windows[i].went_variance + floor.wobble), HS_EVEN * bar.bytes / HS_WINDOWS))
            return growth;
    }

    /* It does not fade. If the last two windows are alike, a large first one is only the end of a long warm-up. If the
     * first two are, a small last one may only follow the load. */
    struct change first = windows[0], middle = windows[1], last = windows[2];
    double load = last_load(curve, start);
    bool follows_load = middle.bytes >= HS_FADING * first.bytes && load < HS_COMPARABLE &&
                        last.bytes >= HS_FADING * HS_FADING * load * middle.bytes;
    if (!follows_load && last.bytes < HS_FADING * HS_FADING * first.bytes) {
        if (excess(&floor, last, HS_FADING, middle) < HS_LIKELY)
            return growth;
        growth = measure(&floor, hs_window_edge(start, 1));
    }
    growth.pattern = HS_PATTERN_RISES;
    return growth;
}

/* Growth that began late passes the rule from its onset, and has left all earlier levels behind, unlike a tooth. */
static struct hs_growth judge_from_onset(const struct hs_curve *curve, struct hs_bar bar)
{
    struct floor floor = floor_of(curve, 0);
    double base = floor_at(&floor, HS_WARM_UP_TICK), rise = curve->level[HS_TICKS] - base, highest = 0;
    unsigned onset = HS_WARM_UP_TICK;
    while (onset < HS_TICKS - HS_WINDOWS && floor_at(&floor, onset + 1) <= base + HS_ONSET * rise)
        onset++;
    for (unsigned tick = 0; tick <= onset; tick++)
        highest = fmax(highest, curve->level[tick]);
    if (highest > base + HS_COMPARABLE * rise)
        return (struct hs_growth){0};

    struct hs_growth growth = apply_rule(curve, onset, bar);
    bool has_lasted = bar.seconds * (HS_TICKS - onset) / HS_TICKS >= HS_LONG_GROWTH;
    if (growth.pattern && !(has_lasted && growth.is_even))
        growth.pattern = HS_PATTERN_RECENT;
    return growth;
}

static double relative_variance(const struct hs_growth *growth)
{
    return growth->variance / (pow(growth->bytes, 2) + 1);
}

/* The survivors of a leak are spread evenly in age. Those of a pool are what is left of its first filling, and then
 * ever more of the younger ones. */
static bool looks_like_a_pool(const struct hs_curve *curve, const struct hs_growth *growth)
{
    struct floor floor = floor_of(curve, growth->start);
    unsigned lag = curve->age * HS_AGE_STEP, early = HS_AGE_STEP / 2;
    struct change filling = change_of(&floor, 0, lag + early), whole = change_of(&floor, growth->start, HS_TICKS);
    struct change first = change_of(&floor, growth->start, hs_window_edge(growth->start, 1));
    struct change last = change_of(&floor, hs_window_edge(growth->start, 2), HS_TICKS);
    return excess(&floor, filling, early / HS_MOST_OF / (HS_TICKS - growth->start), whole) > HS_LIKELY ||
           excess(&floor, last, 1 / HS_MOST_OF, first) > HS_LIKELY;
}

struct hs_growth hs_judge(const struct hs_curve *curves, unsigned ages, bool is_blind, struct hs_bar bar)
{
    struct hs_growth best = {0};
    /* To the blind, the working set would pass for growth at the age 0. */
    for (unsigned age = is_blind; age < ages; age++) {
        unsigned lag = age * HS_AGE_STEP;
        struct hs_growth growth = apply_rule(&curves[age], lag + (unsigned)(HS_WARM_UP * (HS_TICKS - lag)), bar);

        /* Old blocks tell of the past. The growth goes on only if blocks of each younger age follow them. */
        for (unsigned younger = 0; younger < age; younger++)
            if (curves[younger].level[HS_TICKS] - curves[younger + 1].level[HS_TICKS] <
                HS_FADING * HS_FADING * hs_pace(&growth) * HS_AGE_STEP / HS_TICKS)
                growth.pattern = HS_PATTERN_NONE;

        if (growth.pattern && is_blind && looks_like_a_pool(&curves[age], &growth))
            growth.pattern = HS_PATTERN_RECENT;

        /* The age that gives the most precise rate speaks for all. */
        if (growth.pattern > best.pattern ||
            (growth.pattern == best.pattern && relative_variance(&growth) <= relative_variance(&best)))
            best = growth;
    }
    if (!best.pattern) {
        best = judge_from_onset(&curves[0], bar);
        best.pattern = is_blind ? MIN(best.pattern, HS_PATTERN_RECENT) : best.pattern;
    }
    return best;
}

/* A buffer that doubles does so at ever longer gaps, so its windows grow too, with room for uneven steps. Its next step
 * must not be overdue. */
struct hs_growth hs_judge_buffer(const struct hs_curve *curve, double replaced, double factor, struct hs_bar bar)
{
    static const unsigned edges[] = {HS_BUFFER_EDGES, HS_TICKS};
    struct floor floor = floor_of(curve, HS_AGE_STEP);
    struct hs_growth growth = measure(&floor, HS_AGE_STEP);
    bool rises = hs_reaches(growth.bytes, growth.variance, bar) && (replaced + 1) * factor >= HS_TICKS;
    for (unsigned i = 0; i < HS_WINDOWS; i++) {
        growth.windows[i] = floor_at(&floor, edges[i + 1]) - floor_at(&floor, edges[i]);
        rises = rises && growth.windows[i] > HS_EVEN * floor_at(&floor, edges[i + 1]);
    }
    growth.pattern = rises ? HS_PATTERN_BUFFER : HS_PATTERN_NONE;
    growth.variance = pow(growth.bytes * (1 - 1 / factor) / 2, 2); /* its last step may be nearly empty */
    return growth;
}
