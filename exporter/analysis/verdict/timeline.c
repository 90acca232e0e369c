#include "exporter/analysis/verdict/timeline.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/coverage.h"
#include "exporter/profile/totals.h"

/* A process is idle once it has taken this share of all its samples. */
#define NEARLY_ALL 0.97
/* An idle tail says nothing if the work before it lasted this share of the life. Work that kept most of what it
 * allocated looks like loading, so it must last longer. */
#define ENOUGH_SERVING 0.5
#define ENOUGH_LOADING 0.7
enum { MOST_TRAIL_POINTS = 1024 };

struct hs_timeline *hs_timeline_new(void)
{
    struct hs_timeline *timeline = g_new0(struct hs_timeline, 1);
    timeline->stacks = hs_stacks_new(true);
    timeline->moments = g_array_new(false, false, sizeof(struct hs_moment));
    timeline->lives = g_array_new(false, false, sizeof(struct hs_life));
    timeline->turnovers = g_array_new(false, true, sizeof(struct hs_turnover));
    timeline->trail = g_array_new(false, false, sizeof(struct hs_point));
    timeline->known = g_hash_table_new(NULL, NULL);
    return timeline;
}

void hs_timeline_free(struct hs_timeline *timeline)
{
    if (!timeline)
        return;
    hs_stacks_free(timeline->stacks);
    g_array_unref(timeline->moments);
    g_array_unref(timeline->lives);
    g_array_unref(timeline->turnovers);
    g_array_unref(timeline->trail);
    g_hash_table_unref(timeline->known);
    g_strfreev(timeline->caveats);
    g_free(timeline);
}

/* A mapping keeps its id while it is cut or stretched, so each of its sizes is a life. */
static void add_life(struct hs_timeline *timeline, struct hs_life life)
{
    gpointer key = GSIZE_TO_POINTER(life.id ^ (uint64_t)life.weight * UINT64_C(0x9e3779b97f4a7c15));
    guint known = life.id ? GPOINTER_TO_UINT(g_hash_table_lookup(timeline->known, key)) : 0;
    if (known) {
        struct hs_life *same = &g_array_index(timeline->lives, struct hs_life, known - 1);
        same->first_seen = fmin(same->first_seen, life.first_seen);
        same->last_seen = fmax(same->last_seen, life.last_seen);
        return;
    }
    g_array_append_val(timeline->lives, life);
    g_hash_table_insert(timeline->known, key, GUINT_TO_POINTER(timeline->lives->len));
}

static void add_turnovers(struct hs_timeline *timeline, const struct hs_profile *profile, const uint32_t *stacks)
{
    uint32_t count = hs_stacks_count(timeline->stacks);
    g_array_set_size(timeline->turnovers, count);
    uint32_t bytes = hs_profile_find_type(profile, "alloc_space");
    uint32_t objects = hs_profile_find_type(profile, "alloc_objects");
    if (bytes == HS_NONE || objects == HS_NONE)
        return;
    g_autofree struct hs_turnover *now = g_new0(struct hs_turnover, count + 1);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        now[stacks[i]].bytes += (double)profile->samples[i].values[bytes];
        now[stacks[i]].objects += (double)profile->samples[i].values[objects];
    }
    for (uint32_t i = 0; i < count; i++)
        if (now[i].bytes > g_array_index(timeline->turnovers, struct hs_turnover, i).bytes)
            g_array_index(timeline->turnovers, struct hs_turnover, i) = now[i];
}

static void read_trail(GArray *trail, const char *text)
{
    g_array_set_size(trail, 0);
    for (double last = -1; text && trail->len < MOST_TRAIL_POINTS;) {
        char *rest;
        struct hs_point point = {.seconds = (double)g_ascii_strtoull(text, &rest, 10) / 1e9};
        if (*rest != ':' || point.seconds <= last)
            return;
        point.bytes = (double)g_ascii_strtoull(rest + 1, &rest, 10);
        g_array_append_val(trail, point);
        last = point.seconds;
        text = *rest == ',' ? rest + 1 : NULL;
    }
}

static void read_last_facts(struct hs_timeline *timeline, const struct hs_profile *profile)
{
    timeline->samples = hs_profile_fact_number(profile, "samples", 0);
    timeline->memory_limit = MAX(0, hs_profile_fact_number(profile, "memory_limit", 0));
    timeline->memory_used =
        MAX(0, hs_profile_fact_number(profile, "memory_used", hs_profile_fact_number(profile, "rss", 0)));
    read_trail(timeline->trail, hs_profile_fact(profile, "trail"));
    g_strfreev(timeline->caveats);
    timeline->caveats = hs_profile_caveats(profile);
    struct hs_coverage coverage = hs_coverage_of(profile);
    timeline->mapped = coverage.rss ? hs_profile_fact_number(profile, "mapped", 0) : 0;
    /* The count of their pages may be older than RSS, so what is unexplained may be theirs too. */
    timeline->most_resident =
        MAX(coverage.mappings + coverage.rest, hs_profile_fact_number(profile, "rss_mappings", 0));
    timeline->unseen = hs_profile_fact_number(profile, "peak", 0) < coverage.rss / 2 ? coverage.advice : NULL;
}

/* Two profiles may show one instant, such as the peak and the end; they become two, a microsecond apart. */
static double free_instant(const struct hs_timeline *timeline, double seconds)
{
    for (guint tries = 0; tries < timeline->moments->len; tries++)
        for (guint i = 0; i < timeline->moments->len; i++)
            if (hs_timeline_moment(timeline, i)->seconds == seconds)
                seconds += 1e-6;
    return seconds;
}

void hs_timeline_add(struct hs_timeline *timeline, const struct hs_profile *profile)
{
    uint32_t type = hs_profile_find_type(profile, "inuse_space");
    if (type == HS_NONE || timeline->moments->len == HS_MOST_MOMENTS)
        return;
    const char *reason = hs_profile_fact(profile, "reason");
    struct hs_moment moment = {
        .seconds = free_instant(timeline, fmax(0, (double)hs_profile_fact_number(profile, "elapsed", 0) / 1e9)),
        .live_bytes = hs_profile_total(profile, type),
        .rss = hs_profile_fact_number(profile, "rss", 0),
    };
    g_strlcpy(moment.reason, reason && g_str_is_ascii(reason) ? reason : "", sizeof moment.reason);
    bool is_final = strcmp(moment.reason, "final") == 0;
    if (is_final && moment.seconds < timeline->end)
        moment.seconds = timeline->end + 1e-6;
    if (timeline->ended && moment.seconds > timeline->end)
        moment.seconds = timeline->end - 1e-6;
    g_array_append_val(timeline->moments, moment);
    if (moment.seconds >= timeline->end) {
        timeline->end = moment.seconds;
        timeline->ended = is_final;
        read_last_facts(timeline, profile);
    }

    g_autofree uint32_t *stacks = hs_stacks_add(timeline->stacks, profile);
    add_turnovers(timeline, profile, stacks);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i];
        if (row->values[type] > 0)
            add_life(timeline, (struct hs_life){row->id, row->id ? (double)row->born / 1e9 : moment.seconds,
                                                (double)row->values[type], hs_sample_variance(row, type),
                                                moment.seconds, moment.seconds, stacks[i]});
    }
}

static int by_time(gconstpointer left, gconstpointer right)
{
    double first = ((const struct hs_moment *)left)->seconds, second = ((const struct hs_moment *)right)->seconds;
    return (first > second) - (first < second);
}

/* Ids count all samples, freed ones too, so they tell how much work came after a birth. */
static void find_idle_tail(struct hs_timeline *timeline)
{
    double nearly_done = timeline->end;
    for (guint i = 0; timeline->samples > 0 && i < timeline->lives->len; i++) {
        const struct hs_life *life = &g_array_index(timeline->lives, struct hs_life, i);
        if ((double)life->id >= NEARLY_ALL * (double)timeline->samples)
            nearly_done = fmin(nearly_done, fmax(0, life->born));
    }
    timeline->busy_until = fmin(timeline->end, nearly_done / NEARLY_ALL);

    double allocated = 0, most_live = 0;
    for (guint i = 0; i < timeline->turnovers->len; i++)
        allocated += g_array_index(timeline->turnovers, struct hs_turnover, i).bytes;
    for (guint i = 0; i < timeline->moments->len; i++)
        most_live = fmax(most_live, (double)hs_timeline_moment(timeline, i)->live_bytes);
    double enough = allocated >= 2 * most_live ? ENOUGH_SERVING : ENOUGH_LOADING;
    timeline->judged_until = timeline->busy_until >= enough * timeline->end ? timeline->busy_until : timeline->end;
}

void hs_timeline_finish(struct hs_timeline *timeline)
{
    g_array_sort(timeline->moments, by_time);
    g_hash_table_remove_all(timeline->known);
    find_idle_tail(timeline);
}

void hs_timeline_add_level(const struct hs_timeline *timeline, const struct hs_life *life, double *levels)
{
    for (guint i = 0; i < timeline->moments->len; i++)
        if (hs_life_seen_at(life, hs_timeline_moment(timeline, i)->seconds))
            levels[i] += life->weight;
}
