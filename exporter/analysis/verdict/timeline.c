#include "exporter/analysis/verdict/timeline.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/verdict/draft.h"
#include "exporter/profile/totals.h"

enum { MOST_TRAIL_POINTS = 1024 };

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

void hs_timeline_finish(struct hs_timeline *timeline)
{
    GArray *moments = timeline->draft->moments;
    if (moments->len) {
        g_array_sort(moments, by_time);
        hs_find_end(timeline);
        hs_make_ticks(timeline);
    }
    g_clear_pointer(&timeline->draft, free_draft);
}
