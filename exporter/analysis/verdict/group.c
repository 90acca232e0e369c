#include "exporter/analysis/verdict/group.h"

#include <math.h>

struct hs_curve hs_curve_of_members(struct hs_search *search, const GPtrArray *members,
                                    const struct hs_subject *subject)
{
    g_array_set_size(search->spans, 0);
    HS_EACH(struct hs_member, member, members)
        if (!subject || member->subject == subject)
            g_array_append_vals(search->spans, member->holding->spans, (guint)member->holding->span_count);
    return hs_curve_of((const struct hs_span *)(void *)search->spans->data, search->spans->len, 0,
                       (subject ? subject->timeline : search->first)->is_seen);
}

struct hs_estimate hs_held_since(const struct hs_span *spans, size_t count, int tick)
{
    struct hs_estimate held = {0};
    for (const struct hs_span *span = spans; span && span < spans + count; span++)
        if (hs_is_held(span) && span->from[0] > tick)
            hs_estimate_add(&held, (struct hs_estimate){.value = hs_round(span->weight), .variance = span->variance});
    return held;
}

double hs_held_by(const struct hs_holding *holding, int tick)
{
    return (double)hs_held_since(holding->spans, holding->span_count, tick).value;
}

double hs_freed_by(const GPtrArray *members)
{
    double freed = 0;
    HS_EACH(struct hs_member, member, members)
        freed += fmax(0, member->holding->allocated - member->holding->held);
    return freed;
}

/* A group that is mostly one block may be a buffer. If no profile saw its earlier blocks, what it freed gives the
 * factor by which it grows, and it is taken to have grown evenly, which the trail must then confirm. */
static struct hs_growth judge_buffer(const struct hs_search *search, const struct hs_group *group,
                                     struct hs_curve curve, struct hs_span block)
{
    double level = curve.level[HS_TICKS], before = 0, replaced = hs_freed_by(group->members) + level - block.weight;
    /* The level before the block came is the least of a few ticks, since a profile may catch both during the copy. */
    for (unsigned tick = block.from[0]; tick-- > 0 && (before == 0 || tick + HS_AGE_STEP >= block.from[0]);)
        if (curve.is_seen[tick] && (before == 0 || curve.level[tick] < before))
            before = curve.level[tick];
    if (search->is_watched ? before == 0 : replaced < HS_MOST_OF * block.weight)
        return (struct hs_growth){0};
    for (unsigned tick = 0; !search->is_watched && tick <= HS_TICKS; tick++)
        curve.level[tick] = (double)block.weight * tick / HS_TICKS;
    return hs_judge_buffer(&curve, block.from[0], search->is_watched ? level / before : 1 + block.weight / replaced,
                           search->bar);
}

/* Whether `other`, less what it shares with `curve`, falls in each window, and by about as much as the curve rises. */
static bool gives_way(const double *other, const double *shared, const struct hs_growth *growth)
{
    double fall = 0;
    for (unsigned i = 0; i < HS_WINDOWS; i++) {
        unsigned start = hs_window_edge(growth->start, i), end = hs_window_edge(growth->start, i + 1);
        double step = other[start] - other[end] - (shared ? shared[start] - shared[end] : 0);
        if (step < HS_FADING * HS_FADING * growth->bytes / HS_WINDOWS)
            return false;
        fall += step;
    }
    return fall >= HS_COMPARABLE * growth->bytes && growth->bytes >= HS_COMPARABLE * fall;
}

/* A cache that one function filled and another refreshes is no leak. */
static bool is_handover(const struct hs_search *search, const struct hs_group *group, const struct hs_curve *curve)
{
    const struct hs_group *own = ((struct hs_member *)group->members->pdata[0])->site;
    HS_EACH(struct hs_group, site, search->sites)
        if (gives_way(site->level, site == own && !group->depth && group->code ? curve->level : NULL, &group->growth))
            return true;
    return gives_way(search->whole, curve->level, &group->growth);
}

/* Profiles cannot vouch for a group that replaces its blocks: they may have begun too late to see old blocks go, or be
 * in step with a sawtooth. The trail is read at other times, and must then show the whole heap growing with the group.
 */
static void consult_trail(const struct hs_search *search, struct hs_group *group)
{
    struct hs_growth *growth = &group->growth;
    struct hs_curve trail = hs_curve_of_levels(search->trail, NULL);
    struct hs_growth whole = hs_measure(&trail, growth->start),
                     lately = hs_measure(&trail, MAX(growth->start, HS_TICKS / 2));
    double lack = HS_COMPARABLE * hs_pace(growth) - (hs_pace(&lately) - search->explained);
    bool is_in_step = search->is_watched && growth->pattern == HS_PATTERN_RISES &&
                      (!growth->is_even || whole.windows[0] < HS_EVEN * growth->windows[0]);
    if (lack > 0 || is_in_step)
        growth->pattern = is_in_step || lack > HS_CLEARLY * sqrt(lately.variance) ? HS_PATTERN_NONE : HS_PATTERN_RECENT;
}

bool hs_judge_group(struct hs_search *search, struct hs_group *group)
{
    group->growth = (struct hs_growth){0};
    struct hs_estimate gained = {0};
    HS_EACH(struct hs_member, member, group->members)
        hs_estimate_add(&gained, hs_held_since(member->holding->spans, member->holding->span_count, HS_WARM_UP_TICK));
    if (!hs_reaches((double)gained.value, gained.variance, search->bar)) /* a shortcut: no rise can be larger */
        return false;
    struct hs_curve curves[HS_AGES] = {hs_curve_of_members(search, group->members, NULL)};
    curves->work = search->work;
    for (unsigned age = 1; age < HS_AGES; age++)
        curves[age] = hs_curve_at_age(curves, age);

    double freed =
        fmax(hs_freed_by(group->members), hs_freed_by(((struct hs_member *)group->members->pdata[0])->site->members));
    bool is_blind = !search->is_watched && freed >= HS_COMPARABLE * (double)gained.value;
    group->growth = hs_judge(curves, HS_AGES, is_blind, search->bar);
    struct hs_span block = {0};
    for (const struct hs_span *span = curves->spans; span && span < curves->spans + curves->span_count; span++)
        block = hs_is_held(span) && span->weight > block.weight ? *span : block;
    bool is_one_block = block.weight > HS_COMPARABLE * curves->level[HS_TICKS];
    if (is_one_block && !hs_is_leak(&group->growth)) {
        struct hs_growth buffer = judge_buffer(search, group, curves[0], block);
        group->growth = buffer.pattern ? buffer : group->growth;
    }
    /* Only young blocks lifted the floor of the first two windows, as in a backlog, or in the troughs of a sawtooth. */
    struct hs_growth old = hs_measure(&curves[1], group->growth.start);
    bool is_young =
        !is_one_block && old.bytes - old.windows[2] < HS_EVEN * (group->growth.bytes - group->growth.windows[2]);
    group->is_handover = group->growth.pattern && is_handover(search, group, curves);
    if (group->is_handover)
        group->growth.pattern = HS_PATTERN_NONE;
    else if (group->growth.pattern && (is_blind || is_young))
        consult_trail(search, group);
    return hs_is_leak(&group->growth);
}
