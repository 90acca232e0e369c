#include "exporter/analysis/verdict/timeline.h"

#include <math.h>
#include <string.h>

#include "exporter/profile/totals.h"

enum { MOST_TRAIL_POINTS = 1024 };

/* Seconds. A profile's RSS is read just after its samples. */
#define CLOCK_SLACK 0.1

struct point {
    double seconds, bytes;
};

struct moment {
    double seconds, bytes;
    enum hs_reason reason;
    struct hs_coverage coverage;
    double own; /* `bytes`, less those that it inherited in a fork */
};

struct life {
    double born, first_seen, last_seen;
    float weight, variance;
    uint32_t stack;
};

struct hs_timeline_draft {
    struct hs_stacks *stacks;
    double origin, newest;
    GArray *moments, *lives, *trail;
    GHashTable *known;            /* a sample's identity -> its index in `lives` + 1 */
    GHashTable *holdings;         /* a stack's index -> struct hs_holding */
    GArray *work;                 /* struct point: by that time, the process had taken `bytes` samples */
    double samples;               /* in all */
    GArray *sizes[HS_VIEW_COUNT]; /* struct point: readings of the footprints */
};

#define ITEMS(array, type) ((type *)(void *)(array)->data)

struct hs_timeline *hs_timeline_new(struct hs_stacks *stacks, double origin)
{
    struct hs_timeline *timeline = g_new0(struct hs_timeline, 1);
    timeline->holdings = g_array_new(false, false, sizeof(struct hs_holding));
    timeline->spans = g_array_new(false, false, sizeof(struct hs_span));
    timeline->draft = g_new(struct hs_timeline_draft, 1);
    *timeline->draft = (struct hs_timeline_draft){
        .stacks = stacks,
        .origin = origin,
        .moments = g_array_new(false, false, sizeof(struct moment)),
        .lives = g_array_new(false, false, sizeof(struct life)),
        .trail = g_array_new(false, false, sizeof(struct point)),
        .known = g_hash_table_new(NULL, NULL),
        .holdings = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .work = g_array_new(false, false, sizeof(struct point)),
    };
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        timeline->draft->sizes[view] = g_array_new(false, false, sizeof(struct point));
    return timeline;
}

static void free_draft(struct hs_timeline_draft *draft)
{
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        g_array_unref(draft->sizes[view]);
    g_array_unref(draft->moments);
    g_array_unref(draft->lives);
    g_array_unref(draft->trail);
    g_hash_table_unref(draft->known);
    g_hash_table_unref(draft->holdings);
    g_array_unref(draft->work);
    g_free(draft);
}

void hs_timeline_free(struct hs_timeline *timeline)
{
    if (!timeline)
        return;
    g_clear_pointer(&timeline->draft, free_draft);
    g_array_unref(timeline->holdings);
    g_array_unref(timeline->spans);
    g_strfreev(timeline->caveats);
    g_free(timeline);
}

static void add_point(GArray *points, double seconds, double bytes)
{
    g_array_append_vals(points, &(struct point){seconds, bytes}, 1);
}

/* A mapping keeps its id while it is cut or stretched, so each of its sizes is a life. */
static void add_life(struct hs_timeline_draft *draft, uint64_t id, struct life life)
{
    gpointer key = GSIZE_TO_POINTER(id ^ (uint64_t)life.weight * UINT64_C(0x9e3779b97f4a7c15));
    guint known = id ? GPOINTER_TO_UINT(g_hash_table_lookup(draft->known, key)) : 0;
    if (known) {
        struct life *same = &ITEMS(draft->lives, struct life)[known - 1];
        same->first_seen = fmin(same->first_seen, life.first_seen);
        same->last_seen = fmax(same->last_seen, life.last_seen);
        return;
    }
    g_array_append_val(draft->lives, life);
    g_hash_table_insert(draft->known, key, GUINT_TO_POINTER(draft->lives->len));
    add_point(draft->work, life.born, (double)id);
}

static struct hs_holding *holding_of(struct hs_timeline_draft *draft, uint32_t stack, const struct hs_profile *profile,
                                     const struct hs_sample *row)
{
    struct hs_holding *holding = g_hash_table_lookup(draft->holdings, GUINT_TO_POINTER(stack));
    if (!holding) {
        holding = g_new0(struct hs_holding, 1);
        holding->stack = hs_stacks_at(draft->stacks, stack);
        holding->is_threads = hs_is_thread_stack(row);
        holding->is_backing =
            !holding->is_threads && (holding->stack->backs_a_heap || hs_backs_runtime_heap(profile, row));
        g_hash_table_insert(draft->holdings, GUINT_TO_POINTER(stack), holding);
    }
    return holding;
}

static void add_rows(struct hs_timeline *timeline, const struct hs_profile *profile, struct moment *moment)
{
    double seconds = moment->seconds;
    struct hs_timeline_draft *draft = timeline->draft;
    uint32_t in_use = hs_profile_find_type(profile, "inuse_space");
    uint32_t allocated = hs_profile_find_type(profile, "alloc_space");
    g_autofree uint32_t *stacks = hs_stacks_add(draft->stacks, profile);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i];
        struct hs_holding *holding = holding_of(draft, stacks[i], profile, row);
        if (allocated != HS_NONE && seconds == draft->newest)
            holding->allocated += (double)row->values[allocated];
        double born = row->id ? fmin((double)row->born / 1e9 - draft->origin, seconds) : seconds;
        timeline->lacks_births |= row->values[in_use] > 0 && !row->id;
        moment->own += row->born < 0 ? 0 : (double)row->values[in_use];
        if (row->values[in_use] > 0)
            add_life(draft, row->id,
                     (struct life){born, seconds, seconds, (float)row->values[in_use],
                                   (float)hs_sample_variance(row, in_use), stacks[i]});
    }
}

static void read_trail(struct hs_timeline_draft *draft, const char *text)
{
    g_array_set_size(draft->trail, 0);
    while (text && draft->trail->len < MOST_TRAIL_POINTS) {
        char *rest;
        double seconds = (double)g_ascii_strtoull(text, &rest, 10) / 1e9 - draft->origin;
        if (*rest != ':')
            return;
        add_point(draft->trail, seconds, (double)g_ascii_strtoull(rest + 1, &rest, 10));
        text = *rest == ',' ? rest + 1 : NULL;
    }
}

static int64_t fact(const struct hs_profile *profile, const char *key)
{
    return MAX(0, hs_profile_fact_number(profile, key, 0));
}

static void forget_allocated(gpointer stack G_GNUC_UNUSED, gpointer holding, gpointer unused G_GNUC_UNUSED)
{
    ((struct hs_holding *)holding)->allocated = 0;
}

static void read_newest(struct hs_timeline *timeline, const struct hs_profile *profile)
{
    g_hash_table_foreach(timeline->draft->holdings, forget_allocated, NULL);
    read_trail(timeline->draft, hs_profile_fact(profile, "trail"));
    timeline->draft->samples = (double)fact(profile, "samples");
    timeline->interval = (double)MAX(fact(profile, "widest_sample_bytes"), profile->period);
    timeline->memory_limit = fact(profile, "memory_limit");
    timeline->memory_used = fact(profile, hs_profile_fact(profile, "memory_used") ? "memory_used" : "rss");
    timeline->mapped = fact(profile, "mapped");
    for (enum hs_part_kind part = 0; part < HS_PART_COUNT; part++)
        timeline->words[part] = hs_part_words(profile, part);
    timeline->unsampled = hs_unsampled_heap_advice(profile);
    g_strfreev(timeline->caveats);
    timeline->caveats = hs_profile_caveats(profile);
}

/* A block that was never written to is in the heaps, and not in RSS. Mappings count whole in any case. */
static void add_footprints(struct hs_timeline *timeline, const struct hs_profile *profile, const struct moment *moment)
{
    struct hs_timeline_draft *draft = timeline->draft;
    const struct hs_coverage *coverage = &moment->coverage;
    double seconds = (double)fact(profile, "rss_elapsed") / 1e9 - draft->origin;
    double shared = (double)coverage->files + (double)coverage->parts[HS_PART_SHARED_MAPPINGS].value;
    timeline->is_attached = true;
    if (!coverage->rss || seconds < 0 || hs_reason_looks_back(moment->reason))
        return;
    add_point(draft->sizes[HS_VIEW_HEAPS], seconds,
              (double)coverage->rss - shared - (double)coverage->stacks + (double)fact(profile, "untouched"));
    if (fact(profile, "accessible"))
        add_point(draft->sizes[HS_VIEW_MAPPINGS], seconds, (double)fact(profile, "accessible"));
    timeline->earlier = (double)fact(profile, "earlier") - (double)coverage->stacks;
}

void hs_timeline_add(struct hs_timeline *timeline, const struct hs_profile *profile)
{
    struct hs_timeline_draft *draft = timeline->draft;
    struct moment moment = {.seconds = (double)fact(profile, "elapsed") / 1e9 - draft->origin,
                            .bytes = (double)hs_profile_live_bytes(profile),
                            .reason = hs_profile_reason(profile),
                            .coverage = hs_coverage_of(profile)};
    if (hs_profile_find_type(profile, "inuse_space") == HS_NONE || moment.seconds < 0)
        return;
    /* A `final` profile is dated by the last sign of life, which may be the instant of the one before it. */
    if (moment.reason == HS_REASON_FINAL)
        moment.seconds = fmax(moment.seconds, draft->newest) + 1e-6;
    if (hs_profile_fact(profile, "earlier"))
        add_footprints(timeline, profile, &moment);
    add_point(draft->work, moment.seconds, (double)fact(profile, "samples"));
    if (moment.seconds >= draft->newest) {
        draft->newest = moment.seconds;
        read_newest(timeline, profile);
    }
    add_rows(timeline, profile, &moment);
    g_array_append_val(draft->moments, moment);
}

/* For any struct that begins with its time. */
static int by_time(gconstpointer left, gconstpointer right)
{
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

/* Whether the trail still had most of what that profile shows at that time, or does not say. */
static bool was_held_until(const struct hs_timeline_draft *draft, const struct moment *moment, double seconds)
{
    const struct point *trail = ITEMS(draft->trail, struct point);
    for (guint i = draft->trail->len; i-- > 0;)
        if (trail[i].seconds <= seconds)
            return trail[i].seconds <= moment->seconds || moment->bytes - trail[i].bytes <= HS_COMPARABLE * moment->own;
    return true;
}

/* When the way out of an ended process begins. */
static double way_out_of(const struct hs_timeline_draft *draft)
{
    const struct moment *first = ITEMS(draft->moments, struct moment);
    bool is_fork = first->own < first->bytes;
    return fmin(HS_WAY_OUT * draft->newest, draft->newest - (is_fork ? HS_SHUTDOWN : 0));
}

/* The last moment before the process emptied its heap on the way out, or else `last`. */
static guint before_emptying(const struct hs_timeline_draft *draft, guint last)
{
    const struct moment *moments = ITEMS(draft->moments, struct moment);
    double end = draft->newest, way_out = way_out_of(draft);
    for (guint i = last; i-- > 0 && moments[i + 1].seconds >= way_out && moments[i].seconds >= fmin(end / 2, way_out);)
        if (moments[last].own < HS_EMPTIED * moments[i].own &&
            was_held_until(draft, &moments[i], fmin((1 - HS_WARM_UP) * end, way_out)))
            return i;
    return last;
}

/* The moment on the way out after which RSS fell for good, or else the last. A heap that is not sampled ends that way.
 */
static guint before_rss_fell(const struct hs_timeline_draft *draft)
{
    const struct moment *moments = ITEMS(draft->moments, struct moment);
    double later = 0;
    for (guint i = draft->moments->len; i-- > 0 && moments[i].seconds >= HS_WAY_OUT * draft->newest;) {
        double rss = hs_reason_looks_back(moments[i].reason) ? 0 : (double)moments[i].coverage.rss;
        if (later > 0 && later < HS_MOST_OF * rss)
            return i;
        later = fmax(later, rss);
    }
    return draft->moments->len - 1;
}

/* Whether that moment is a spike on the way out: the heap ends far below it, but no lower than it was just before. */
static bool is_late_spike(const struct hs_timeline_draft *draft, guint index)
{
    const struct moment *moments = ITEMS(draft->moments, struct moment), *final = &moments[draft->moments->len - 1];
    guint before = index;
    while (before > 0 && final->bytes < HS_MOST_OF * moments[before].bytes)
        before--;
    return before < index && moments[before].seconds >= HS_WAY_OUT * draft->newest &&
           moments[before].bytes <= final->bytes;
}

/* What a process frees on its way out says nothing of its life, so those profiles are left out. */
static void drop_teardown(struct hs_timeline *timeline)
{
    struct hs_timeline_draft *draft = timeline->draft;
    const struct moment *moments = ITEMS(draft->moments, struct moment);
    guint final = draft->moments->len - 1, last = final;
    if (moments[final].reason == HS_REASON_FINAL) {
        last = MIN(before_rss_fell(draft), before_emptying(draft, final));
        timeline->is_torn_down = last < final;
        for (; last > 0 && moments[last - 1].seconds >= way_out_of(draft); last--) {
            double before = moments[last - 1].bytes;
            if (before < moments[last].bytes || (before == moments[last].bytes && last < final))
                break;
            timeline->is_torn_down |= moments[last].bytes < HS_MOST_OF * before;
        }
        if (is_late_spike(draft, last)) {
            last = final;
            timeline->is_torn_down = false;
        }
    }
    g_array_set_size(draft->moments, last + 1);
    timeline->seconds = moments[last].seconds;
    timeline->coverage = moments[last].coverage;
}

static double samples_by(const struct hs_timeline_draft *draft, double seconds)
{
    double samples = 0;
    for (guint i = 0; i < draft->work->len; i++)
        if (ITEMS(draft->work, struct point)[i].seconds <= seconds)
            samples = fmax(samples, ITEMS(draft->work, struct point)[i].bytes);
    return samples;
}

/* Ids count all samples, freed ones too, so they tell how much work came after a birth. */
static double busy_time(const struct hs_timeline *timeline)
{
    const struct hs_timeline_draft *draft = timeline->draft;
    double nearly_done = timeline->seconds, allocated = 0;
    for (guint i = 0; draft->samples > 0 && i < draft->work->len; i++)
        if (ITEMS(draft->work, struct point)[i].bytes >= HS_NEARLY_ALL * draft->samples)
            nearly_done = fmin(nearly_done, ITEMS(draft->work, struct point)[i].seconds);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, draft->holdings);
    for (gpointer holding; g_hash_table_iter_next(&iterator, NULL, &holding);)
        allocated += ((struct hs_holding *)holding)->allocated;
    double busy = fmin(timeline->seconds, nearly_done / HS_NEARLY_ALL);
    double enough = HS_COMPARABLE * allocated >= timeline->highest ? HS_SERVING : HS_LOADING;
    /* After a heavy start, the last few samples may come at the same pace as those before them. */
    double done = samples_by(draft, busy), before = done - samples_by(draft, 2 * busy - timeline->seconds);
    return busy >= enough * timeline->seconds && draft->samples - done < HS_EMPTIED * before ? busy : timeline->seconds;
}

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

static void make_work(struct hs_timeline *timeline, const double *times)
{
    for (unsigned tick = 0; tick <= HS_TICKS; tick++)
        timeline->work[tick] = samples_by(timeline->draft, times[tick]);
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

void hs_timeline_finish(struct hs_timeline *timeline)
{
    GArray *moments = timeline->draft->moments;
    if (moments->len) {
        g_array_sort(moments, by_time);
        drop_teardown(timeline);
        for (guint i = 0; i < moments->len; i++)
            timeline->highest = fmax(timeline->highest, ITEMS(moments, struct moment)[i].bytes);
        timeline->busy = fmax(busy_time(timeline), 1e-9);
        double times[HS_TICKS + 1];
        place_ticks(timeline, times);
        make_holdings(timeline, times);
        make_trail(timeline);
        make_work(timeline, times);
        make_parts(timeline, times);
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
            make_footprint(timeline, view);
    }
    g_clear_pointer(&timeline->draft, free_draft);
}
