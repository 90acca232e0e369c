#include "exporter/analysis/verdict/climb.h"

#include <math.h>
#include <string.h>

/* So few blocks are buffers. More are a population, whose level is noisy, and needs a longer climb. */
enum { MOST_BUFFERS = 4, FEWEST_POPULATION_POINTS = 10, FEWEST_RISES = 3 };

struct series {
    GArray *points; /* struct hs_point */
    double end;
    double grain; /* a level's variance from sampling, per byte */
};

struct holding {
    unsigned count;
    double variance, oldest_birth;
};

static struct holding holding_at(const struct hs_group *group, double seconds)
{
    struct holding holding = {.oldest_birth = seconds};
    for (size_t i = 0; i < group->life_count; i++) {
        if (hs_life_seen_at(group->lives[i], seconds)) {
            holding.count++;
            holding.variance += group->lives[i]->variance;
            holding.oldest_birth = fmin(holding.oldest_birth, group->lives[i]->born);
        }
    }
    return holding;
}

/* A peak is left out: it tends to be the instant at which a buffer and its copy both exist. */
static void add_moments(struct series *series, const struct hs_group *group, guint judged)
{
    for (guint i = 0; i <= judged; i++) {
        const struct hs_moment *moment = hs_timeline_moment(group->timeline, i);
        struct hs_point point = {moment->seconds, group->levels[i]};
        if (strcmp(moment->reason, "peak") != 0)
            g_array_append_val(series->points, point);
    }
}

/* Takes from the points the small blocks that lasted until the judged moment, each from its birth, and returns their
 * sum. The youngest stay in: they are turnover, whose like was there all along. */
static double subtract_survivors(GArray *points, const struct hs_timeline *timeline, double judged)
{
    double sum = 0;
    for (guint i = 0; i < timeline->lives->len; i++) {
        const struct hs_life *life = &g_array_index(timeline->lives, struct hs_life, i);
        if (life->weight >= HS_LEAST_CLIMB || life->born > 0.9 * judged || !hs_life_seen_at(life, judged))
            continue;
        sum += life->weight;
        for (guint place = points->len; place-- > 0;) {
            struct hs_point *point = &g_array_index(points, struct hs_point, place);
            if (point->seconds < life->born)
                break;
            point->bytes = fmax(0, point->bytes - life->weight);
        }
    }
    return sum;
}

/* The trail is of the whole heap, so it speaks only for a buffer that was often replaced, and that is most of what the
 * births of other blocks do not explain. */
static void add_trail(struct series *series, const struct hs_group *group, const struct hs_trend *trend)
{
    const struct hs_timeline *timeline = group->timeline;
    const struct hs_moment *moment = hs_timeline_moment(timeline, trend->moment);
    if (group->turnover.objects < FEWEST_RISES + 1 || group->turnover.bytes < 1.25 * trend->bytes)
        return;
    g_autoptr(GArray) trail = g_array_copy(timeline->trail);
    double total = (double)moment->live_bytes - subtract_survivors(trail, timeline, moment->seconds);
    if (trend->bytes < total / 2)
        return;
    g_array_set_size(series->points, 0);
    g_array_append_vals(series->points, trail->data, trail->len);
    series->end = timeline->judged_until;
    series->grain = 0;
    while (series->points->len &&
           g_array_index(series->points, struct hs_point, series->points->len - 1).bytes < trend->bytes / 2 &&
           g_array_index(series->points, struct hs_point, series->points->len - 1).seconds > 0.85 * series->end)
        g_array_set_size(series->points, series->points->len - 1);
    /* The trail's last point may be the instant of a copy, and no later one would show that. */
    struct hs_point judged = {moment->seconds, total};
    if (group->is_copied && trend->moment + 1 == timeline->moments->len)
        g_array_append_val(series->points, judged);
}

/* Lowers each point to the least that came after it. False if more than a stray few were far above that. */
static bool take_floor(const struct series *series, bool is_copied)
{
    struct hs_point *points = (struct hs_point *)series->points->data;
    guint count = series->points->len, falls = 0;
    double slack = 0.05 * points[count - 1].bytes;
    for (guint i = count - 1; i-- > 0;) {
        double floor = points[i + 1].bytes;
        double usual = is_copied ? HS_COPYING_FACTOR * floor : 1.1 * floor;
        falls += points[i].bytes > slack + usual + 3 * sqrt(series->grain * floor);
        points[i].bytes = fmin(points[i].bytes, floor);
    }
    return falls <= count / 12;
}

static double level_at(const struct series *series, double place)
{
    const struct hs_point *points = (const struct hs_point *)series->points->data;
    guint i = 0;
    while (i + 1 < series->points->len && points[i + 1].seconds <= place * series->end)
        i++;
    return points[i].bytes;
}

/* A buffer that doubles waits twice as long for each rise, so its last may be as early as halfway. */
static bool still_rises(const struct series *series, double climb)
{
    const struct hs_point *points = (const struct hs_point *)series->points->data;
    double level = points[0].bytes, last_rise = points[0].seconds, pause = 0, blur = 0;
    unsigned rises = 0;
    for (guint i = 1; i < series->points->len; i++) {
        if (points[i].bytes - level < 0.09 * climb)
            continue;
        blur = points[i].seconds - points[i - 1].seconds;
        pause = points[i].seconds - blur / 2 - last_rise;
        last_rise += pause;
        level = points[i].bytes;
        rises++;
    }
    double wait = series->end - last_rise;
    return rises + (points[0].bytes > 0) >= FEWEST_RISES && last_rise >= 0.48 * series->end &&
           wait <= fmax(2.2 * pause + blur, 0.15 * series->end);
}

/* A sawtooth whose period is nearly that of the profiles seems to climb, but holds nothing older than that period. */
static bool outlives_a_period(const struct series *series, double age)
{
    const struct hs_point *points = (const struct hs_point *)series->points->data;
    for (guint i = 1; i + 1 < series->points->len; i++)
        if (age > 1.2 * (points[i].seconds - points[i - 1].seconds))
            return true;
    return false;
}

bool hs_judge_climb(const struct hs_group *group, double deviations, struct hs_trend *trend)
{
    if (trend->bytes < HS_LEAST_CLIMB)
        return false;
    double judged = hs_timeline_moment(group->timeline, trend->moment)->seconds;
    struct holding holding = holding_at(group, judged);
    g_autoptr(GArray) points = g_array_new(false, false, sizeof(struct hs_point));
    struct series series = {points, fmin(judged, group->timeline->judged_until), holding.variance / trend->bytes};
    add_moments(&series, group, trend->moment);
    bool is_buffer = holding.count <= MOST_BUFFERS || group->is_copied;
    if (is_buffer && points->len < HS_FEWEST_BUFFER_POINTS)
        add_trail(&series, group, trend);
    if (points->len < (is_buffer ? HS_FEWEST_BUFFER_POINTS : FEWEST_POPULATION_POINTS) ||
        !take_floor(&series, group->is_copied))
        return false;
    /* The floor of a steady heap that is copied also rises, but only over its last few points. */
    if (group->is_copied && level_at(&series, 0.75) < 1.3 * level_at(&series, 1.0 / 3))
        return false;
    if (!is_buffer && !outlives_a_period(&series, judged - holding.oldest_birth))
        return false;

    struct hs_point first = g_array_index(points, struct hs_point, 0);
    double last = g_array_index(points, struct hs_point, points->len - 1).bytes, climb = last - first.bytes;
    double late_climb = last - level_at(&series, is_buffer ? 1.0 / 3 : 0.5);
    /* The floor of a noisy level lies below its mean, by about two deviations. */
    if (climb < HS_LEAST_CLIMB || late_climb < 0.35 * climb || level_at(&series, 0.6) - first.bytes < climb / 8 ||
        late_climb < (deviations + 1.5) * sqrt(series.grain * (2 * last - late_climb)) || !still_rises(&series, climb))
        return false;

    /* The trail has other blocks in it too. A buffer's use lies between its last two sizes. */
    climb = fmin(climb, trend->bytes);
    double duration = series.end - first.seconds, sampling = 1.96 * sqrt(series.grain * (last + first.bytes));
    double last_step = 0;
    for (guint i = points->len; last_step < 0.02 * last && i-- > 0;)
        last_step = last - g_array_index(points, struct hs_point, i).bytes;
    *trend = (struct hs_trend){.pattern = HS_PATTERN_CLIMBS,
                               .moment = trend->moment,
                               .bytes = trend->bytes,
                               .start = first.seconds,
                               .end = series.end,
                               .first_bytes = trend->bytes - climb,
                               .rate = climb / duration,
                               .rate_low = fmax(0, climb - last_step - sampling) / duration,
                               .rate_high = (climb + sampling) / duration,
                               .testable = true};
    return true;
}
