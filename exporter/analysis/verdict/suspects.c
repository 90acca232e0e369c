#include "exporter/analysis/verdict/suspects.h"

#include <math.h>

#include "exporter/analysis/verdict/search.h"

/* The error is that of sampling, or that of an uneven pace from window to window if that is larger. */
static void set_rate(struct hs_suspect *suspect, double seconds)
{
    const struct hs_growth *growth = &suspect->growth;
    double scatter = 0;
    for (unsigned i = 0; growth->pattern != HS_PATTERN_BUFFER && i < HS_WINDOWS; i++)
        scatter += pow(growth->windows[i] - growth->bytes / HS_WINDOWS, 2) * HS_WINDOWS / (HS_WINDOWS - 1);
    suspect->rate = hs_pace(growth) / seconds;
    suspect->deviation = sqrt(fmax(growth->variance, scatter)) * HS_TICKS / (HS_TICKS - growth->start) / seconds;
}

static void charge(const struct hs_member *member, const struct hs_group *group)
{
    GArray *holdings = member->subject->timeline->holdings;
    struct hs_holding *all = (struct hs_holding *)(void *)holdings->data, *holding = &all[member->holding - all];
    holding->is_charged = true;
    holding->charged_to = group->code;
}

/* One process's share of a group. Stacks that stopped in the warm-up are a cache beside the leak, and do not count as
 * its bytes, unless they grew at about its pace: then only its caller changed. */
static struct hs_suspect suspect_of(struct hs_search *search, const struct hs_group *group,
                                    const struct hs_subject *subject)
{
    struct hs_curve curve = hs_curve_of_members(search, group->members, subject),
                    aged = hs_curve_at_age(&curve, group->growth.age);
    struct hs_suspect suspect = {.process = subject->process,
                                 .view = subject->view,
                                 .timeline = subject->timeline,
                                 .part = HS_PART_COUNT,
                                 .code = group->code,
                                 .growth = hs_measure(&aged, group->growth.start),
                                 .is_handover = group->is_handover};
    suspect.growth.pattern = group->growth.pattern;
    double late = (double)hs_held_since(curve.spans, curve.span_count, HS_WARM_UP_TICK).value,
           early = (double)hs_held_since(curve.spans, curve.span_count, -1).value - late;
    bool has_cache =
        hs_is_leak(&group->growth) && late > 0 && HS_COMPARABLE * early > HS_WARM_UP * hs_pace(&suspect.growth);
    g_autoptr(GHashTable) sites = g_hash_table_new(NULL, NULL);
    double most = -1;
    HS_EACH(struct hs_member, member, group->members) {
        const struct hs_holding *holding = member->holding;
        double held = holding->held, gained = hs_held_by(holding, group->growth.pattern ? HS_WARM_UP_TICK : -1);
        if (member->subject != subject || (has_cache && gained == 0))
            continue;
        if (hs_is_leak(&group->growth))
            charge(member, group);
        suspect.bytes += held;
        suspect.allocated += holding->allocated;
        suspect.stack_count += held > 0;
        for (size_t i = 0; holding->is_threads && i < holding->span_count; i++)
            suspect.threads += hs_is_held(&holding->spans[i]);
        if (held > 0)
            g_hash_table_add(sites, (gpointer)holding->stack->code);
        if (gained > most) {
            most = gained;
            suspect.largest = holding->stack;
        }
    }
    suspect.site_count = g_hash_table_size(sites);
    suspect.last_bytes = suspect.bytes;
    set_rate(&suspect, subject->timeline->busy);
    return suspect;
}

/* The peers that show a pooled leak are those that grow like the typical one. One that is large enough to tell alone
 * must grow in each window, since a single step at another time in each also adds up to a slope. */
static void share_out(struct hs_search *search, const struct hs_group *leak, const struct hs_subject *peers,
                      guint count, GArray *suspects)
{
    g_autofree struct hs_suspect *shares = g_new(struct hs_suspect, count);
    double sum = 0, squares = 0, variances = 0;
    for (guint i = 0; i < count; i++) {
        shares[i] = suspect_of(search, leak, &peers[i]);
        sum += shares[i].growth.bytes;
        squares += pow(shares[i].growth.bytes, 2);
        variances += shares[i].growth.bytes * shares[i].growth.variance;
    }
    double typical = squares / sum, least = fmin(HS_OWN_NAME * typical, typical - HS_CLEARLY * sqrt(variances / sum));
    guint first = suspects->len;
    double shown = 0, rates = 0, bytes = 0;
    for (struct hs_suspect *share = shares; share < shares + count; share++) {
        const struct hs_growth *growth = &share->growth;
        unsigned rising = (growth->windows[0] > 0) + (growth->windows[1] > 0) + (growth->windows[2] > 0);
        share->is_pooled = !hs_reaches(growth->bytes, growth->variance, search->bar);
        if (share->is_pooled ? growth->bytes <= fmax(0, least)
                             : rising < HS_WINDOWS - (growth->pattern == HS_PATTERN_BUFFER))
            continue;
        shown += growth->bytes;
        rates += share->rate;
        bytes += share->bytes;
        g_array_append_vals(suspects, share, 1);
    }
    if (shown < HS_MOST_OF * sum) {
        g_array_set_size(suspects, first);
        hs_take(leak, false);
    }
    /* Their mean is a better rate than its own for each that does not clearly differ from it. */
    for (guint i = first; i < suspects->len; i++) {
        struct hs_suspect *share = &g_array_index(suspects, struct hs_suspect, i);
        double mean = rates / (suspects->len - first);
        if (share->is_pooled || fabs(share->rate - mean) < HS_CLEARLY * share->deviation) {
            share->deviation *= sqrt(mean / share->rate);
            share->rate = mean;
            share->bytes = share->is_pooled ? bytes / (suspects->len - first) : share->bytes;
        }
    }
}

/* A worker that serves briefly and then rests has the curve of one that loads and rests. But its growth keeps pace with
 * the work from first to last, and that work is of other sites too, which free what they take. */
static bool grew_with_brief_work(const struct hs_search *search, const struct hs_group *site, const double *level)
{
    const double *work = search->work;
    double gained = level[HS_TICKS] - level[0], done = work[HS_TICKS] - work[0], freed = 0;
    unsigned rest = 0;
    while (work[rest] - work[0] < HS_NEARLY_ALL * done)
        rest++;
    HS_EACH(struct hs_group, other, search->sites)
        freed += other == site ? 0 : hs_freed_by(other->members);
    bool is_in_step = true;
    for (unsigned tick = 0; tick < HS_TICKS; tick++)
        is_in_step &= fabs((level[tick] - level[0]) * done - (work[tick] - work[0]) * gained) < HS_EVEN * gained * done;
    return is_in_step && rest < HS_LOADING * HS_TICKS && search->first->busy * rest / HS_TICKS >= HS_SHORTEST_HISTORY &&
           gained >= hs_visible_pace(search->first->interval, search->bar) * HS_COMPARABLE &&
           freed >= HS_COMPARABLE * gained;
}

/* Names what is large in a site that does not leak. */
static void add_bystander(struct hs_search *search, struct hs_group *site, const struct hs_subject *subject,
                          GArray *suspects)
{
    struct hs_curve curve = hs_curve_of_members(search, site->members, NULL);
    double inherited = 0, notable = fmax(HS_NOTABLE_BYTES, HS_NOTABLE_SHARE * subject->timeline->highest);
    for (const struct hs_span *span = curve.spans; span && span < curve.spans + curve.span_count; span++)
        inherited += span->is_inherited ? span->weight : 0;
    unsigned highest = HS_TICKS, settled = 0;
    for (unsigned tick = 0; tick < HS_TICKS; tick++)
        highest = curve.is_seen[tick] && curve.level[tick] > curve.level[highest] ? tick : highest;
    while (curve.level[settled] < (1 - HS_ONSET) * curve.level[HS_TICKS])
        settled++;
    if (curve.level[highest] - inherited < notable)
        return;

    struct hs_suspect suspect = suspect_of(search, site, subject);
    bool frees_much = HS_COMPARABLE * suspect.allocated > suspect.bytes;
    suspect.kind = site->growth.pattern              ? HS_FINDING_TOO_SHORT
                   : frees_much || site->is_handover ? HS_FINDING_STEADY
                                                     : HS_FINDING_WARM_UP;
    suspect.tick = settled;
    struct hs_growth faint = hs_measure(&curve, HS_WARM_UP_TICK);
    if (suspect.kind == HS_FINDING_WARM_UP && faint.windows[1] > 0 &&
        !hs_reaches(faint.bytes, faint.variance, search->bar) &&
        faint.windows[2] > HS_FADING * HS_FADING * faint.windows[0] && faint.bytes > HS_COMPARABLE * suspect.bytes)
        suspect.kind = HS_FINDING_TOO_SHORT;
    if (suspect.kind != HS_FINDING_TOO_SHORT && grew_with_brief_work(search, site, curve.level)) {
        suspect.kind = HS_FINDING_TOO_SHORT;
        suspect.doubt = HS_DOUBT_BRIEF_WORK;
    }
    if (curve.level[highest] > HS_SPIKE * curve.level[HS_TICKS]) {
        suspect.bytes = curve.level[highest];
        suspect.kind = suspect.allocated > HS_SPIKE * suspect.bytes ? HS_FINDING_STEADY : HS_FINDING_SPIKE;
        suspect.tick = highest;
    }
    if (suspect.bytes >= notable)
        g_array_append_val(suspects, suspect);
}

struct hs_bar hs_bar_of(const struct hs_timeline *timeline, double deviations)
{
    double least = CLAMP(HS_LEAST_SHARE * timeline->highest, HS_FEWEST_LEAKED_BYTES, HS_MOST_LEAKED_BYTES);
    return (struct hs_bar){deviations, least, timeline->seconds};
}

/* Of many peers with the same fading cache, one will look steady by chance. So what they do not show together counts
 * only in one that stands out from the others. */
static bool stands_out(struct hs_search *pool, const struct hs_group *leak, const struct hs_suspect *suspect,
                       guint count)
{
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) alike = g_ptr_array_new();
    HS_EACH(struct hs_member, member, leak->members)
        g_hash_table_add(stacks, (gpointer)member->holding->stack);
    HS_EACH(struct hs_group, site, pool->sites)
        HS_EACH(struct hs_member, member, site->members)
            if (member->subject->process != suspect->process && g_hash_table_contains(stacks, member->holding->stack))
                g_ptr_array_add(alike, member);
    struct hs_curve curve = hs_curve_of_members(pool, alike, NULL);
    curve = hs_curve_at_age(&curve, suspect->growth.age);
    struct hs_growth others = hs_measure(&curve, suspect->growth.start);
    double lead = suspect->growth.bytes - suspect->growth.windows[0] - (others.bytes - others.windows[0]) / (count - 1);
    return lead >= HS_CLEARLY * sqrt(suspect->growth.variance * (HS_WINDOWS - 1) / HS_WINDOWS);
}

void hs_find_suspects(const struct hs_subject *peers, guint count, double deviations, bool with_backing,
                      GArray *suspects)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(g_free);
    g_autofree guint *ends = g_new(guint, count);
    for (guint i = 0; i < count; i++) {
        for (guint j = 0; j < peers[i].timeline->holdings->len; j++) {
            struct hs_member member = {.holding = hs_timeline_holding(peers[i].timeline, j), .subject = &peers[i]};
            if (with_backing || !member.holding->is_backing)
                g_ptr_array_add(members, g_memdup2(&member, sizeof member));
        }
        ends[i] = members->len;
    }
    g_autoptr(GPtrArray) pooled = g_ptr_array_new();
    if (count > 1)
        g_ptr_array_extend(pooled, members, NULL, NULL);
    struct hs_search pool = hs_search(pooled, peers, count, deviations);
    HS_EACH(struct hs_group, leak, pool.leaks)
        share_out(&pool, leak, peers, count, suspects);

    for (guint i = 0; i < count; i++) {
        g_autoptr(GPtrArray) own = g_ptr_array_new();
        for (guint j = i ? ends[i - 1] : 0; j < ends[i]; j++)
            if (!((struct hs_member *)members->pdata[j])->is_taken)
                g_ptr_array_add(own, members->pdata[j]);
        struct hs_search search = hs_search(own, &peers[i], 1, deviations);
        HS_EACH(struct hs_group, leak, search.leaks) {
            struct hs_suspect suspect = suspect_of(&search, leak, &peers[i]);
            suspect.growth = leak->growth;
            set_rate(&suspect, peers[i].timeline->busy);
            if (count == 1 || stands_out(&pool, leak, &suspect, count))
                g_array_append_val(suspects, suspect);
        }
        HS_EACH(struct hs_group, site, search.sites) {
            for (guint j = site->members->len; j-- > 0;)
                if (((struct hs_member *)site->members->pdata[j])->is_taken)
                    g_ptr_array_remove_index_fast(site->members, j);
            add_bystander(&search, site, &peers[i], suspects);
        }
        hs_search_clear(&search);
    }
    hs_search_clear(&pool);
}

unsigned hs_count_tests(const struct hs_timeline *timeline)
{
    g_autoptr(GHashTable) samples = g_hash_table_new(NULL, NULL);
    unsigned tests = timeline->has_rss ? HS_PART_COUNT : 0;
    for (guint i = 0; i < timeline->holdings->len; i++) {
        const struct hs_holding *holding = hs_timeline_holding(timeline, i);
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(samples, holding->stack->code));
        for (const struct hs_span *span = holding->spans; span && span < holding->spans + holding->span_count; span++)
            tests += hs_is_held(span) && span->from[0] > HS_WARM_UP_TICK && ++count == HS_TESTABLE_SAMPLES;
        g_hash_table_insert(samples, (gpointer)holding->stack->code, GUINT_TO_POINTER(count));
    }
    return tests;
}

void hs_find_growing_parts(struct hs_subject subject, double deviations, double explained, GArray *suspects)
{
    const struct hs_timeline *timeline = subject.timeline;
    struct hs_bar bar = {deviations, HS_LEAST_RESIDENT_RISE, timeline->seconds};
    struct hs_curve rss = hs_curve_of_levels(timeline->rss, timeline->is_seen);
    for (enum hs_part_kind part = 0; timeline->has_rss && part < HS_PART_COUNT; part++) {
        struct hs_curve curve = hs_curve_of_levels(timeline->parts[part], timeline->is_seen);
        bool is_estimated = timeline->coverage.parts[part].variance > 0;
        curve.spans = (const struct hs_span *)(void *)timeline->spans->data;
        curve.span_count = is_estimated ? timeline->spans->len : 0;
        struct hs_suspect suspect = {.process = subject.process,
                                     .timeline = timeline,
                                     .part = part,
                                     .growth = hs_judge(&curve, 1, false, bar),
                                     .bytes = (double)timeline->coverage.parts[part].value};
        struct hs_growth whole = hs_measure(&rss, suspect.growth.start);
        suspect.growth.pattern *= part >= HS_PART_COPIED || whole.bytes >= HS_COMPARABLE * suspect.growth.bytes;
        if (timeline->words[part].is_benign && !hs_is_leak(&suspect.growth))
            suspect.growth.pattern = HS_PATTERN_NONE;
        set_rate(&suspect, timeline->seconds);

        double gained = curve.level[HS_TICKS] - (part == HS_PART_COPIED ? 0 : curve.level[0]);
        /* Earlier memory moves from one part to another as samples land in it. */
        if (timeline->is_attached && part < HS_PART_COPIED)
            suspect.bytes = gained = fmin(gained, timeline->rss[HS_TICKS] - timeline->rss[0]);
        bool is_large = part != HS_PART_HEAPS &&
                        gained >= fmax(HS_LEAST_RESIDENT_RISE, HS_DOUBTFUL_SHARE * timeline->rss[HS_TICKS]);
        suspect.kind = timeline->words[part].is_benign ? HS_FINDING_HARMLESS
                       : hs_is_leak(&suspect.growth)   ? HS_FINDING_UNEXPLAINED
                       : suspect.growth.pattern        ? HS_FINDING_TOO_SHORT
                                                       : HS_FINDING_WARM_UP;
        /* A leak brings its allocator's overhead with it, which may be as large as itself. */
        bool is_explained = part != HS_PART_COPIED && explained >= HS_COMPARABLE * gained / timeline->seconds;
        if ((suspect.growth.pattern || is_large) && !(is_explained && explained > 0))
            g_array_append_val(suspects, suspect);
    }
}

static bool has_frame(const struct hs_named_stack *stack, const struct hs_code *code)
{
    for (uint32_t i = 0; code && i < stack->site_depth; i++)
        if (stack->frames[i].code == code)
            return true;
    return !code;
}

struct hs_counterpart hs_counterpart_of(const struct hs_suspect *suspect, const struct hs_timeline *timeline)
{
    struct hs_counterpart found = {0};
    struct hs_curve all = {.is_seen = timeline->is_seen};
    if (!suspect->largest && timeline->has_rss)
        all = hs_curve_of_levels(timeline->parts[suspect->part], timeline->is_seen);
    for (guint i = 0; suspect->largest && i < timeline->holdings->len; i++) {
        const struct hs_holding *holding = hs_timeline_holding(timeline, i);
        if (!has_frame(holding->stack, suspect->code))
            continue;
        for (const struct hs_span *span = holding->spans; span && span < holding->spans + holding->span_count; span++) {
            found.is_present |= !span->is_inherited;
            for (unsigned tick = span->from[0]; !span->is_inherited && tick < span->until; tick++)
                all.level[tick] += span->weight;
        }
    }
    for (unsigned tick = 0; tick <= HS_TICKS; tick++)
        found.highest = fmax(found.highest, all.level[tick]);
    struct hs_growth growth = hs_measure(&all, HS_WARM_UP_TICK);
    found.pace = hs_pace(&growth);
    return found;
}
