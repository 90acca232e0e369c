#include "exporter/analysis/verdict/births.h"

#include <math.h>

#include "exporter/analysis/estimate.h"

/* Places in the window run from 0 to 1. Where a group frees, blocks younger than SETTLING may be on their way out. */
#define SETTLING 0.1
#define GROWTH_FROM (1.0 / 3)
/* A profile between these places can show what was freed since. */
#define EARLIEST_BASE 0.2
#define LATEST_BASE 0.75
/* A larger block counts as several events: a few that stay are evidence, where a few small ones are not. */
#define EVENT_BYTES 1048576.0
#define CLEARLY 2.5 /* standard deviations */
enum { FEWEST_SURVIVORS = 5, FEWEST_TESTABLE = 4 };

struct window {
    const struct hs_group *group;
    double start, length;
    double judged;  /* the time of the moment whose samples are the survivors */
    double settled; /* the place before which a survivor is here to stay */
};

struct tally {
    double bytes;
    double noise;    /* variance, were the blocks chance events */
    double sampling; /* variance from sampling alone */
    double places;   /* summed by bytes */
    unsigned count;
};

static double place_of(const struct window *window, double seconds)
{
    return fmin((seconds - window->start) / window->length, 1);
}

static void count_in(struct tally *tally, const struct hs_life *life, double place)
{
    tally->bytes += life->weight;
    tally->noise += fmax(life->variance, life->weight * fmin(life->weight, EVENT_BYTES));
    tally->sampling += life->variance;
    tally->places += life->weight * place;
    tally->count++;
}

static struct tally survivors(const struct window *window, double from, double to)
{
    struct tally tally = {0};
    for (size_t i = 0; i < window->group->life_count; i++) {
        const struct hs_life *life = window->group->lives[i];
        double place = place_of(window, life->born);
        if (place >= from && (place < to || to >= 1) && hs_life_seen_at(life, window->judged))
            count_in(&tally, life, place);
    }
    return tally;
}

/* By how many standard deviations births were denser in one stretch than in another. */
static double denser(struct tally one, double one_length, struct tally other, double other_length)
{
    double noise = (one.noise + other.noise) / (one_length * other_length);
    return noise > 0 ? (one.bytes / one_length - other.bytes / other_length) / sqrt(noise) : 0;
}

bool hs_frees_little(const struct hs_group *group, const struct hs_trend *trend)
{
    return group->turnover.bytes - trend->bytes <= 0.1 * trend->bytes;
}

/* The wait since the last birth is too long for chance, and longer than any pause between steps before. */
static bool has_stopped(const struct window *window, unsigned count, double *last_birth)
{
    double last = 0, longest_pause = 0;
    bool first = true;
    for (size_t i = 0; i < window->group->life_count; i++) {
        const struct hs_life *life = window->group->lives[i];
        double place = fmax(0, place_of(window, life->born));
        if (place > window->settled || !hs_life_seen_at(life, window->judged))
            continue;
        longest_pause = first ? 0 : fmax(longest_pause, place - last);
        last = place;
        first = false;
    }
    *last_birth = window->start + last * window->length;
    double wait = window->settled - last;
    return !first && (last < 0.5 || (wait > 0.12 && wait > 1.5 * longest_pause && wait * count >= 7));
}

/* A cache that fills ever more slowly, unlike one that filled at once and has leaked steadily since. */
static bool is_slowing(const struct tally thirds[3], double last_length)
{
    double last = thirds[2].bytes / (3 * last_length);
    if (last >= 0.3 * thirds[0].bytes || denser(thirds[0], 1.0 / 3, thirds[2], last_length) < 1.5)
        return false;
    double if_fading = 3 * last_length * thirds[1].bytes * thirds[1].bytes / thirds[0].bytes;
    return last < 0.45 * thirds[1].bytes || thirds[2].bytes - if_fading <= 2.2 * sqrt(thirds[2].noise);
}

/* The time of the profile that best shows what was freed in the window's later part; negative if there is none. */
static double find_base(const struct window *window)
{
    const struct hs_timeline *timeline = window->group->timeline;
    double base = -1, nearest = 1;
    for (guint i = 0; i < timeline->moments->len; i++) {
        double seconds = hs_timeline_moment(timeline, i)->seconds, place = place_of(window, seconds);
        double distance = fabs(place - GROWTH_FROM - SETTLING);
        if (place >= EARLIEST_BASE && place <= LATEST_BASE && distance < nearest) {
            base = seconds;
            nearest = distance;
        }
    }
    return base;
}

static struct tally freed_since(const struct window *window, double base)
{
    struct tally tally = {0};
    double settled_then = place_of(window, base) - SETTLING;
    for (size_t i = 0; i < window->group->life_count; i++) {
        const struct hs_life *life = window->group->lives[i];
        if (hs_life_seen_at(life, base) && life->last_seen < window->judged &&
            place_of(window, life->born) < settled_then) {
            tally.bytes += life->weight;
            tally.noise += life->weight * life->weight;
            tally.count++;
        }
    }
    return tally;
}

/* Whether the heap as a whole rose by a fair part of `growth`; true if the trail cannot say. */
static bool trail_allows(const struct window *window, double growth)
{
    const GArray *trail = window->group->timeline->trail;
    double lowest = INFINITY, highest = -INFINITY;
    for (guint i = 0; i < trail->len; i++) {
        struct hs_point point = g_array_index(trail, struct hs_point, i);
        double place = place_of(window, point.seconds);
        if (place >= GROWTH_FROM && place <= 0.6)
            lowest = fmin(lowest, point.bytes);
        if (place >= 0.8)
            highest = fmax(highest, point.bytes);
    }
    return isinf(lowest) || isinf(highest) || highest - lowest >= 0.4 * growth;
}

/* How many standard deviations the births in a stretch lean towards its end, beyond the mean place `allowed`. */
static double lean(const struct window *window, double from, double allowed)
{
    struct tally tally = survivors(window, from, window->settled);
    if (tally.count == 0)
        return INFINITY;
    double mean = (tally.places / tally.bytes - from) / (window->settled - from);
    return (mean - allowed) * tally.bytes / sqrt(tally.noise / 12);
}

static bool starts_with_lump(const struct window *window, double length)
{
    struct tally early = survivors(window, 0, length), later = survivors(window, length, 2.0 / 3);
    double later_length = 2.0 / 3 - length;
    return early.bytes / length > 1.5 * later.bytes / later_length &&
           denser(early, length, later, later_length) > CLEARLY;
}

/* Without an earlier profile, frees have no date. A leak's survivors are spread evenly, while a bounded pool has ever
 * fewer old ones, or a lump from its filling; a ring has freed just what came before its oldest block. */
static enum hs_pattern judge_by_spread(const struct window *window, const struct hs_trend *trend, double growth,
                                       double deviations)
{
    if (lean(window, 0, 0.6) > 1.5 || lean(window, 0.25, 0.53) > CLEARLY || !trail_allows(window, growth))
        return HS_PATTERN_TURNS_OVER;
    double freed = window->group->turnover.bytes - trend->bytes;
    bool has_lump = freed > growth / 3 &&
                    (starts_with_lump(window, 0.04) || starts_with_lump(window, 0.1) || starts_with_lump(window, 0.25));
    double before_oldest = trend->bytes * window->start / window->length;
    bool may_be_ring =
        window->start > 0.1 * window->length && freed > 0.5 * before_oldest && freed < 1.5 * before_oldest;
    bool is_even = lean(window, 0, 0.72) < -fmin(deviations, 2);
    return is_even && !has_lump && !may_be_ring ? HS_PATTERN_PILES_UP : HS_PATTERN_UNPROVEN;
}

/* Uses as much of the window as is steady: not a lump at its start, nor garbage at its end. */
static void estimate_rate(const struct window *window, double kept_share, struct hs_trend *trend)
{
    struct tally core = survivors(window, GROWTH_FROM, window->settled);
    double core_length = window->settled - GROWTH_FROM, young_length = 1 - window->settled;
    double from =
        fabs(denser(survivors(window, 0, GROWTH_FROM), GROWTH_FROM, core, core_length)) < CLEARLY ? 0 : GROWTH_FROM;
    bool young_stay =
        young_length > 0 && fabs(denser(survivors(window, window->settled, 1), young_length, core, core_length)) < 2;
    double to = young_stay ? 1 : window->settled;

    struct tally steady = survivors(window, from, to);
    /* Even exact blocks come one at a time. */
    double grain = steady.count ? steady.bytes / steady.count : 0;
    struct hs_interval interval = hs_estimate_interval(
        (struct hs_estimate){hs_round(steady.bytes), steady.sampling + grain * grain / 4, steady.bytes});
    double scale = kept_share / ((to - from) * window->length);
    trend->rate = steady.bytes * scale;
    trend->rate_low = (double)interval.low * scale;
    trend->rate_high = (double)interval.high * scale;
}

static enum hs_pattern judge_growth(const struct window *window, double deviations, struct hs_trend *trend)
{
    double base = find_base(window);
    bool frees = window->settled < 1;
    trend->from_ages_alone = frees && base < 0;
    struct tally freed = frees && base >= 0 ? freed_since(window, base) : (struct tally){0};
    struct tally added =
        survivors(window, frees && base >= 0 ? place_of(window, base) - SETTLING : GROWTH_FROM, window->settled);
    trend->testable = added.count + freed.count >= FEWEST_TESTABLE;
    if (freed.bytes > added.bytes / 2)
        return HS_PATTERN_TURNS_OVER;
    if (added.count == 0)
        return HS_PATTERN_RECENT;
    estimate_rate(window, 1 - freed.bytes / added.bytes, trend);
    enum hs_pattern pattern =
        trend->from_ages_alone ? judge_by_spread(window, trend, added.bytes, deviations) : HS_PATTERN_PILES_UP;
    bool significant = added.bytes - freed.bytes >= deviations * sqrt(added.noise + freed.noise);
    return pattern == HS_PATTERN_PILES_UP && !significant ? HS_PATTERN_UNPROVEN : pattern;
}

void hs_judge_births(const struct hs_group *group, double deviations, struct hs_trend *trend)
{
    struct window window = {group, trend->start, fmax(trend->end - trend->start, 1e-9),
                            hs_timeline_moment(group->timeline, trend->moment)->seconds,
                            hs_frees_little(group, trend) ? 1 : 1 - SETTLING};
    struct tally thirds[3] = {survivors(&window, 0, 1.0 / 3), survivors(&window, 1.0 / 3, 2.0 / 3),
                              survivors(&window, 2.0 / 3, window.settled)};
    trend->thirds[0] = thirds[0].bytes;
    trend->thirds[1] = thirds[1].bytes;
    trend->thirds[2] = survivors(&window, 2.0 / 3, 1).bytes;
    trend->pattern = judge_growth(&window, deviations, trend);

    unsigned count = thirds[0].count + thirds[1].count + thirds[2].count;
    double last_birth, settled_bytes = survivors(&window, -INFINITY, window.settled).bytes;
    if (has_stopped(&window, count, &last_birth) && settled_bytes >= trend->bytes / 2) {
        trend->pattern = HS_PATTERN_STOPPED;
        trend->end = last_birth;
    } else if (trend->pattern == HS_PATTERN_TURNS_OVER) {
        return;
    } else if (is_slowing(thirds, window.settled - 2.0 / 3)) {
        trend->pattern = HS_PATTERN_SLOWING;
    } else if (thirds[0].count == 0 || thirds[1].count == 0) {
        trend->pattern = HS_PATTERN_RECENT;
    } else if (thirds[2].count == 0 || count < FEWEST_SURVIVORS) {
        trend->pattern = HS_PATTERN_UNPROVEN;
    }
}
