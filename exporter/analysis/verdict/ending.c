/* Where the history that is judged ends: before a teardown, and before an idle tail. */
#include "exporter/analysis/verdict/draft.h"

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

void hs_find_end(struct hs_timeline *timeline)
{
    const GArray *moments = timeline->draft->moments;
    drop_teardown(timeline);
    for (guint i = 0; i < moments->len; i++)
        timeline->highest = fmax(timeline->highest, ITEMS(moments, struct moment)[i].bytes);
    timeline->busy = fmax(busy_time(timeline), 1e-9);
}
