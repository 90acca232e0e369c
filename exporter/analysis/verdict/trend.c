#include "exporter/analysis/verdict/trend.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/verdict/births.h"
#include "exporter/analysis/verdict/climb.h"

/* Shares of the judged time. A teardown comes after WAY_OUT, or follows a last profile that came after LATE_ENOUGH. */
#define WAY_OUT 0.85
#define LATE_ENOUGH (2.0 / 3)
/* Growth that has lasted this many seconds counts, however late in the history it began. */
#define LONG_GROWTH 3600.0

static double seconds_at(const struct hs_group *group, guint moment)
{
    return hs_timeline_moment(group->timeline, moment)->seconds;
}

/* The last moment, unless the group was torn down on the way out: then the last before that. */
static guint moment_to_judge(const struct hs_group *group)
{
    const struct hs_timeline *timeline = group->timeline;
    guint last = timeline->moments->len - 1, best = last;
    for (guint i = last; timeline->ended && i-- > 0;) {
        if (seconds_at(group, i) < (i + 1 == last ? LATE_ENOUGH : WAY_OUT) * timeline->judged_until)
            break;
        if (group->levels[i] > 1.1 * group->levels[best])
            best = i;
    }
    double least_share = group->is_copied ? 1 / HS_COPYING_FACTOR : 0.6;
    return group->levels[last] < least_share * group->levels[best] ? best : last;
}

static double first_birth(const struct hs_group *group, guint moment)
{
    for (size_t i = 0; i < group->life_count; i++)
        if (group->lives[i]->born >= 0 && hs_life_seen_at(group->lives[i], seconds_at(group, moment)))
            return group->lives[i]->born;
    return 0;
}

/* Growth may begin after a start-up. If it began late, it must be the first: a sawtooth has been this high before. */
static bool may_begin_at(const struct hs_group *group, const struct hs_trend *trend, double onset)
{
    if (onset <= trend->end / 3)
        return true;
    if (onset > trend->end / 2 && (trend->end - onset < fmax(LONG_GROWTH, trend->end / 8)))
        return false;
    unsigned before = 0;
    for (; before < trend->moment && seconds_at(group, before) < onset; before++)
        if (group->levels[before] > trend->bytes / 4)
            return false;
    return before >= 3 || hs_frees_little(group, trend);
}

static void judge_from_onset(const struct hs_group *group, double deviations, struct hs_trend *trend, double end)
{
    struct hs_trend late = {.moment = trend->moment, .bytes = trend->bytes, .end = end};
    late.start = first_birth(group, trend->moment);
    if (late.start < 0.05 * end || late.start >= end)
        return;
    hs_judge_births(group, deviations, &late);
    bool grows = late.pattern == HS_PATTERN_PILES_UP || late.pattern == HS_PATTERN_UNPROVEN;
    if (grows && may_begin_at(group, &late, late.start)) {
        *trend = late;
    } else if (trend->pattern == HS_PATTERN_RECENT) {
        trend->start = late.start;
        trend->rate = late.rate;
        trend->rate_low = late.rate_low;
        trend->rate_high = late.rate_high;
    }
}

static guint highest_moment(const struct hs_group *group, unsigned *summits)
{
    guint highest = 0, count = group->timeline->moments->len;
    for (guint i = 1; i < count; i++)
        highest = group->levels[i] > group->levels[highest] ? i : highest;
    double half = group->levels[highest] / 2;
    *summits = 0;
    for (guint i = 0; i < count; i++)
        *summits += group->levels[i] > half && (i == 0 || group->levels[i - 1] <= half);
    return highest;
}

/* A group that was once much larger: a spike, one tooth of many, or growth whose end no profile saw. */
static void judge_height(const struct hs_group *group, double deviations, struct hs_trend *trend)
{
    unsigned summits;
    guint highest = highest_moment(group, &summits);
    if (group->levels[highest] <= 2.5 * trend->bytes)
        return;
    struct hs_trend then = {.moment = highest, .bytes = group->levels[highest], .end = seconds_at(group, highest)};
    hs_judge_births(group, deviations, &then);
    bool unseen_since = group->timeline->ended && highest + 2 == group->timeline->moments->len;
    if (unseen_since && then.pattern == HS_PATTERN_PILES_UP)
        then.pattern = HS_PATTERN_UNPROVEN;
    else if (!unseen_since || (then.pattern != HS_PATTERN_STOPPED && then.pattern != HS_PATTERN_SLOWING))
        then.pattern = summits > 2 || group->turnover.bytes > 3 * then.bytes ? HS_PATTERN_TURNS_OVER : HS_PATTERN_SPIKE;
    then.testable = trend->testable;
    *trend = then;
}

/* Young blocks alone are turnover if the group frees much, unless they are a buffer that no profile saw grow. */
static bool turns_over(const struct hs_group *group, const struct hs_trend *trend)
{
    if (group->turnover.bytes < 1.5 * trend->bytes)
        return false;
    bool is_one_buffer = group->life_count <= 2 && group->turnover.bytes < 3.5 * trend->bytes;
    return !is_one_buffer;
}

/* Where each block is sampled, a few kilobytes are significant, yet no one's problem. */
static double least_leak(const struct hs_group *group, const struct hs_trend *trend)
{
    return CLAMP((double)hs_timeline_moment(group->timeline, trend->moment)->live_bytes / 100, 64e3, 1e6);
}

/* A buffer's peak is its last doubling, which may come as early as halfway. */
static bool climbed_until_peak(const struct hs_group *group, double deviations, struct hs_trend *trend)
{
    const struct hs_timeline *timeline = group->timeline;
    if (!timeline->ended || timeline->moments->len < 2 || group->levels[timeline->moments->len - 1] > 0)
        return false;
    guint before_end = timeline->moments->len - 2;
    struct hs_trend then = {.moment = before_end, .bytes = group->levels[before_end]};
    if (strcmp(hs_timeline_moment(timeline, before_end)->reason, "peak") != 0 ||
        !hs_judge_climb(group, deviations, &then) || then.end < timeline->judged_until)
        return false;
    *trend = then;
    return true;
}

/* A mapping that is stretched in place frees nothing, but each of its sizes is a life that ends. */
static bool replaces_blocks(const struct hs_group *group, const struct hs_trend *trend)
{
    double gone = 0;
    for (size_t i = 0; i < group->life_count; i++)
        gone += group->lives[i]->last_seen < seconds_at(group, trend->moment) ? group->lives[i]->weight : 0;
    return gone > trend->bytes / 4 || !hs_frees_little(group, trend);
}

/* A buffer that has grown by steps until lately frees its older blocks too. Too few profiles cannot clear it. */
static void doubt_unwatched_buffer(const struct hs_group *group, struct hs_trend *trend)
{
    double replaced = group->turnover.bytes / trend->bytes, end = group->timeline->judged_until;
    if (group->timeline->moments->len > HS_FEWEST_BUFFER_POINTS || group->life_count > 3 || group->is_copied ||
        trend->bytes < HS_LEAST_CLIMB || group->turnover.objects < 4 || replaced < 1.25 || replaced > 4.5 ||
        group->lives[group->life_count - 1]->born < end / 2)
        return;
    trend->pattern = HS_PATTERN_UNPROVEN;
    trend->start = 0;
    trend->end = group->lives[group->life_count - 1]->born;
    trend->rate = trend->rate_high = trend->bytes / end;
    trend->rate_low = trend->rate / 3; /* it may be half empty, and its copy may be counted too */
}

struct hs_trend hs_trend_of(const struct hs_group *group, double deviations)
{
    struct hs_trend trend = {.moment = moment_to_judge(group)};
    trend.bytes = group->levels[trend.moment];
    double end = trend.end = fmin(seconds_at(group, trend.moment), group->timeline->judged_until);
    if (trend.bytes > 0) {
        hs_judge_births(group, deviations, &trend);
        if (trend.pattern != HS_PATTERN_PILES_UP && trend.pattern != HS_PATTERN_SLOWING &&
            trend.pattern != HS_PATTERN_STOPPED)
            judge_from_onset(group, deviations, &trend, end);
    }
    if (trend.pattern != HS_PATTERN_PILES_UP && replaces_blocks(group, &trend) &&
        !hs_judge_climb(group, deviations, &trend))
        climbed_until_peak(group, deviations, &trend);

    /* Mostly young, and gone by the end: the tip of a tooth of garbage, not a leak that was torn down. */
    if (trend.pattern == HS_PATTERN_PILES_UP && trend.moment + 1 < group->timeline->moments->len &&
        trend.thirds[2] > 3 * (trend.thirds[0] + trend.thirds[1]))
        trend.pattern = HS_PATTERN_TURNS_OVER;

    if (!hs_trend_is_leak(&trend)) {
        if (trend.pattern == HS_PATTERN_RECENT && turns_over(group, &trend))
            trend.pattern = HS_PATTERN_TURNS_OVER;
        else if (trend.pattern == HS_PATTERN_RECENT && trend.moment + 1 < group->timeline->moments->len)
            trend.pattern = HS_PATTERN_SPIKE; /* it came late, and has gone */
        judge_height(group, deviations, &trend);
        if (trend.pattern == HS_PATTERN_TURNS_OVER || trend.pattern == HS_PATTERN_SPIKE)
            doubt_unwatched_buffer(group, &trend);
    } else if (trend.rate * (trend.end - trend.start) < least_leak(group, &trend)) {
        trend.pattern = HS_PATTERN_NONE;
    } else if (group->timeline->end < HS_SHORTEST_HISTORY) {
        trend.pattern = HS_PATTERN_UNPROVEN;
    }
    return trend;
}
