/* Puts the samples and the levels of a history on HS_TICKS equal ticks. */
#include "exporter/analysis/verdict/draft.h"

/* Seconds. A profile's RSS is read just after its samples. */
#define CLOCK_SLACK 0.1

/* A tick moves to a profile that is nearer to it than to any other tick, and to the peak by preference. */
static void place_ticks(struct hs_timeline *timeline, double *times)
{
    const GArray *moments = timeline->draft->moments;
    bool has_peak[HS_TICKS + 1] = {0};
    for (unsigned tick = 0; tick < HS_TICKS; tick++)
        times[tick] = timeline->busy * tick / HS_TICKS;
    for (const struct moment *moment = ITEMS(moments, struct moment);
         moment < ITEMS(moments, struct moment) + moments->len - 1; moment++) {
        unsigned tick = (unsigned)fmin(HS_TICKS, round(moment->seconds / timeline->busy * HS_TICKS));
        if (!has_peak[tick])
            times[tick] = moment->seconds;
        timeline->is_seen[tick] = true;
        has_peak[tick] |= moment->reason == HS_REASON_PEAK;
        timeline->is_watched |= moment->reason != HS_REASON_PEAK && tick <= HS_WARM_UP_TICK + HS_AGE_STEP;
    }
    times[HS_TICKS] = timeline->seconds;
    timeline->is_seen[HS_TICKS] = true;
}

/* The first tick at or after that time; HS_TICKS + 1 if there is none. */
static uint8_t tick_from(const double *times, double seconds)
{
    uint8_t tick = 0;
    while (tick <= HS_TICKS && times[tick] < seconds)
        tick++;
    return tick;
}

/* A block counts from its birth until the first profile that lacks it, and at an age only if it was seen that old. */
static struct hs_span span_of(const struct hs_timeline *timeline, const double *times, struct life life)
{
    const GArray *moments = timeline->draft->moments;
    double gone = INFINITY;
    for (guint i = moments->len; i-- > 0;) {
        double seconds = ITEMS(moments, struct moment)[i].seconds;
        gone = seconds > life.last_seen ? seconds : gone;
        if (life.born < seconds && seconds < life.first_seen) /* it had another size then */
            life.born = life.first_seen;
    }
    struct hs_span span = {life.weight, life.variance, .until = tick_from(times, gone), .is_inherited = life.born < 0};
    for (unsigned age = 0; age < HS_AGES; age++) {
        double grown = span.is_inherited ? 0 : life.born + timeline->busy * age * HS_AGE_STEP / HS_TICKS;
        bool was_seen = age == 0 || grown <= fmin(life.last_seen, timeline->busy);
        span.from[age] = was_seen ? tick_from(times, grown) : HS_TICKS + 1;
    }
    return span;
}

static int by_stack(gconstpointer left, gconstpointer right)
{
    uint32_t first = ((const struct life *)left)->stack, second = ((const struct life *)right)->stack;
    return (first > second) - (first < second);
}

static void make_holdings(struct hs_timeline *timeline, const double *times)
{
    struct hs_timeline_draft *draft = timeline->draft;
    g_array_sort(draft->lives, by_stack);
    g_array_set_size(timeline->spans, draft->lives->len);
    for (guint i = 0; i < draft->lives->len; i++) {
        const struct life *life = &ITEMS(draft->lives, struct life)[i];
        struct hs_holding *holding = g_hash_table_lookup(draft->holdings, GUINT_TO_POINTER(life->stack));
        struct hs_span *span = &ITEMS(timeline->spans, struct hs_span)[i];
        *span = span_of(timeline, times, *life);
        holding->held += hs_is_held(span) ? span->weight : 0;
        holding->spans = holding->span_count++ ? holding->spans : span;
        if (i + 1 == draft->lives->len || life[1].stack != life->stack)
            g_array_append_vals(timeline->holdings, holding, 1);
    }
}

/* Each tick gets the least of the points that are nearest to it, or else the level of the tick before. */
static void make_trail(struct hs_timeline *timeline)
{
    const struct hs_timeline_draft *draft = timeline->draft;
    for (guint i = 0; i < draft->moments->len; i++)
        add_point(draft->trail, ITEMS(draft->moments, struct moment)[i].seconds,
                  ITEMS(draft->moments, struct moment)[i].bytes);
    bool is_set[HS_TICKS + 1] = {0};
    for (const struct point *point = ITEMS(draft->trail, struct point);
         point < ITEMS(draft->trail, struct point) + draft->trail->len; point++) {
        unsigned tick = (unsigned)CLAMP(round(point->seconds / timeline->busy * HS_TICKS), 0, HS_TICKS - 1);
        tick = point->seconds == timeline->seconds ? HS_TICKS : tick;
        if (point->seconds <= timeline->seconds && (!is_set[tick] || point->bytes < timeline->trail[tick]))
            timeline->trail[tick] = point->bytes;
        is_set[tick] |= point->seconds <= timeline->seconds;
    }
    for (unsigned tick = 1; tick <= HS_TICKS; tick++)
        timeline->trail[tick] = timeline->trail[is_set[tick] ? tick : tick - 1];
}

/* Each tick gets the last reading of RSS up to then. The RSS in a profile of a past moment is of another time. */
static void make_parts(struct hs_timeline *timeline, const double *times)
{
    const GArray *moments = timeline->draft->moments;
    unsigned readings = 0;
    for (const struct moment *moment = ITEMS(moments, struct moment);
         moment < ITEMS(moments, struct moment) + moments->len; moment++) {
        if (!moment->coverage.rss || hs_reason_looks_back(moment->reason))
            continue;
        for (unsigned tick = readings++ ? tick_from(times, moment->seconds) : 0; tick <= HS_TICKS; tick++) {
            timeline->rss[tick] = (double)moment->coverage.rss;
            for (enum hs_part_kind part = 0; part < HS_PART_COUNT; part++)
                timeline->parts[part][tick] = (double)moment->coverage.parts[part].value;
            /* The sites answer for the size of the heaps. What is left to judge is how much of them is resident. */
            timeline->parts[HS_PART_HEAPS][tick] -= moment->bytes;
            /* Earlier memory is judged where it lies. It adds no growth there, and apart it could hide some. */
            const struct hs_coverage *coverage = &moment->coverage;
            timeline->parts[HS_PART_FREE][tick] += (double)coverage->earlier_in_heap;
            timeline->parts[HS_PART_UNSEEN][tick] += (double)(coverage->earlier - coverage->earlier_in_heap);
        }
    }
    timeline->has_rss = timeline->is_watched && readings >= HS_FEWEST_READINGS;
}

/* Straight lines join the readings. With only one, the size at attaching is the other. */
static void make_footprint(struct hs_timeline *timeline, enum hs_view view)
{
    const struct hs_timeline_draft *draft = timeline->draft;
    struct hs_footprint *footprint = &timeline->footprints[view];
    GArray *readings = draft->sizes[view];
    g_array_sort(readings, by_time);
    while (timeline->is_torn_down && readings->len &&
           ITEMS(readings, struct point)[readings->len - 1].seconds > timeline->seconds + CLOCK_SLACK)
        g_array_set_size(readings, readings->len - 1);
    if (view == HS_VIEW_HEAPS && readings->len && draft->origin == 0 && timeline->earlier > 0 &&
        ITEMS(readings, struct point)->seconds > HS_COMPARABLE * timeline->busy)
        g_array_prepend_vals(readings, &(struct point){0, timeline->earlier}, 1);
    if (readings->len < 2)
        return;
    const struct point *first = ITEMS(readings, struct point), *last = first + readings->len - 1, *at = first;
    footprint->seconds = fmax(0, fmin(last->seconds, timeline->busy) - first->seconds);
    for (unsigned tick = 0; tick < HS_TICKS; tick++) {
        double seconds = first->seconds + footprint->seconds * tick / HS_TICKS;
        while (at + 1 < last && at[1].seconds <= seconds)
            at++;
        double share = (seconds - at->seconds) / fmax(at[1].seconds - at->seconds, 1e-9);
        footprint->level[tick] = at->bytes + fmin(share, 1) * (at[1].bytes - at->bytes);
    }
    footprint->level[HS_TICKS] = last->bytes;
}

void hs_make_ticks(struct hs_timeline *timeline)
{
    double times[HS_TICKS + 1];
    place_ticks(timeline, times);
    make_holdings(timeline, times);
    make_trail(timeline);
    make_parts(timeline, times);
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        make_footprint(timeline, view);
    for (unsigned tick = 0; tick <= HS_TICKS; tick++)
        timeline->work[tick] = samples_by(timeline->draft, times[tick]);
}
