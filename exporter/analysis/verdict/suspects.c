#include "exporter/analysis/verdict/suspects.h"

#include <math.h>
#include <string.h>

/* The blocks of one stack in one process. */
struct member {
    const struct hs_holding *holding;
    const struct hs_subject *subject;
    struct group *site;
    bool is_taken; /* by a leak, or by what is cleared as a handover */
};

/* A site, a stack or a caller. */
struct group {
    const struct hs_code *code;
    GPtrArray *members;
    struct hs_growth growth;
    bool is_handover;
    double level[HS_TICKS + 1]; /* of a site: all its blocks */
    uint32_t depth;             /* of a caller: its deepest place in a stack */
};

struct search {
    const struct hs_timeline *first; /* of the peers, which lived longest */
    struct hs_bar bar;
    bool is_watched;
    double trail[HS_TICKS + 1], whole[HS_TICKS + 1];
    double explained; /* the pace of the leaks found so far */
    GPtrArray *sites, *groups, *leaks;
    GArray *spans; /* scratch: those of the last curves */
};

#define EACH(type, item, array) \
    for (type **at_##item = (type **)(array)->pdata, *item; \
         at_##item && at_##item < (type **)(array)->pdata + (array)->len && (item = *at_##item); at_##item++)

static void free_group(gpointer group)
{
    g_ptr_array_unref(((struct group *)group)->members);
    g_free(group);
}

static struct group *new_group(struct search *search, const struct hs_code *code)
{
    struct group *group = g_new0(struct group, 1);
    group->code = code;
    group->members = g_ptr_array_new();
    g_ptr_array_add(search->groups, group);
    return group;
}

static struct group *group_for(struct search *search, GHashTable *known, gconstpointer key, const struct hs_code *code,
                               GPtrArray *list)
{
    struct group *group = g_hash_table_lookup(known, key);
    if (!group) {
        group = new_group(search, code);
        g_hash_table_insert(known, (gpointer)key, group);
        g_ptr_array_add(list, group);
    }
    return group;
}

/* Valid until the next call. With a `subject`, it has only that process's blocks. */
static struct hs_curve curve_of(struct search *search, const GPtrArray *members, const struct hs_subject *subject)
{
    g_array_set_size(search->spans, 0);
    EACH(struct member, member, members)
    if (!subject || member->subject == subject)
        g_array_append_vals(search->spans, member->holding->spans, (guint)member->holding->span_count);
    return hs_curve_of((const struct hs_span *)(void *)search->spans->data, search->spans->len, 0,
                       (subject ? subject->timeline : search->first)->is_seen);
}

static struct hs_curve at_age(const struct hs_curve *curve, unsigned age)
{
    return hs_curve_of(curve->spans, curve->span_count, age, curve->is_seen);
}

static struct hs_curve plain_curve(const double *level, const bool *is_seen)
{
    struct hs_curve curve = {.is_seen = is_seen};
    memcpy(curve.level, level, sizeof curve.level);
    return curve;
}

static bool is_held(const struct hs_span *span)
{
    return span->until > HS_TICKS && span->from[0] <= HS_TICKS && !span->is_inherited;
}

/* What is left at the end of the blocks that the process made after that tick. */
static struct hs_estimate held_since(const struct hs_span *spans, size_t count, int tick)
{
    struct hs_estimate held = {0};
    for (const struct hs_span *span = spans; span < spans + count; span++)
        if (is_held(span) && span->from[0] > tick)
            hs_estimate_add(&held, (struct hs_estimate){.value = hs_round(span->weight), .variance = span->variance});
    return held;
}

static double held_by(const struct hs_holding *holding, int tick)
{
    return (double)held_since(holding->spans, holding->span_count, tick).value;
}

static double freed_by(const GPtrArray *members)
{
    double freed = 0;
    EACH(struct member, member, members)
    freed += fmax(0, member->holding->allocated - held_by(member->holding, -1));
    return freed;
}

/* A group that is mostly one block may be a buffer. If no profile saw its earlier blocks, what it freed gives the
 * factor by which it grows, and it is taken to have grown evenly, which the trail must then confirm. */
static struct hs_growth judge_buffer(const struct search *search, const struct group *group, struct hs_curve curve)
{
    struct hs_span block = {0};
    for (const struct hs_span *span = curve.spans; span < curve.spans + curve.span_count; span++)
        block = is_held(span) && span->weight > block.weight ? *span : block;
    double level = curve.level[HS_TICKS], before = 0, replaced = freed_by(group->members) + level - block.weight;
    for (unsigned tick = 0; tick < block.from[0]; tick++)
        before = curve.is_seen[tick] ? curve.level[tick] : before;
    if (block.weight <= HS_COMPARABLE * level ||
        (search->is_watched ? before == 0 : replaced < HS_MOST_OF * block.weight))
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
static bool is_handover(const struct search *search, const struct group *group, const struct hs_curve *curve)
{
    const struct group *own = ((struct member *)group->members->pdata[0])->site;
    EACH(struct group, site, search->sites)
    if (gives_way(site->level, site == own && !group->depth && group->code ? curve->level : NULL, &group->growth))
        return true;
    return gives_way(search->whole, curve->level, &group->growth);
}

/* Profiles cannot vouch for a group that replaces its blocks: they may have begun too late to see old blocks go, or be
 * in step with a sawtooth. The trail is read at other times, and must then show the whole heap growing with the group.
 */
static void consult_trail(const struct search *search, struct group *group)
{
    struct hs_growth *growth = &group->growth;
    struct hs_curve trail = plain_curve(search->trail, NULL);
    struct hs_growth whole = hs_measure(&trail, growth->start),
                     lately = hs_measure(&trail, MAX(growth->start, HS_TICKS / 2));
    double lack = HS_COMPARABLE * hs_pace(growth) - (hs_pace(&lately) - search->explained);
    bool is_in_step =
        search->is_watched && growth->pattern == HS_PATTERN_RISES && whole.windows[0] < HS_EVEN * growth->windows[0];
    if (lack > 0 || is_in_step)
        growth->pattern = is_in_step || lack > HS_CLEARLY * sqrt(lately.variance) ? HS_PATTERN_NONE : HS_PATTERN_RECENT;
}

/* Gives whether the group leaks. */
static bool judge(struct search *search, struct group *group)
{
    group->growth = (struct hs_growth){0};
    struct hs_estimate gained = {0};
    EACH(struct member, member, group->members)
    hs_estimate_add(&gained, held_since(member->holding->spans, member->holding->span_count, HS_WARM_UP_TICK));
    if (!hs_reaches((double)gained.value, gained.variance, search->bar)) /* a shortcut: no rise can be larger */
        return false;
    struct hs_curve curves[HS_AGES] = {curve_of(search, group->members, NULL)};
    for (unsigned age = 1; age < HS_AGES; age++)
        curves[age] = at_age(curves, age);

    /* Where no early profile saw the working set, it would pass for growth at the age 0. */
    double freed = fmax(freed_by(group->members), freed_by(((struct member *)group->members->pdata[0])->site->members));
    bool is_blind = !search->is_watched && freed >= HS_COMPARABLE * (double)gained.value;
    group->growth = hs_judge(curves, is_blind, HS_AGES - 1, search->bar);
    if (!hs_is_leak(&group->growth)) {
        struct hs_growth buffer = judge_buffer(search, group, curves[0]);
        group->growth = buffer.pattern ? buffer : group->growth;
    }
    group->is_handover = group->growth.pattern && is_handover(search, group, curves);
    if (group->is_handover)
        group->growth.pattern = HS_PATTERN_NONE;
    else if (group->growth.pattern && (is_blind || group->growth.replaces))
        consult_trail(search, group);
    return hs_is_leak(&group->growth);
}

static void take(const struct group *group, bool is_taken)
{
    EACH(struct member, member, group->members)
    member->is_taken = is_taken;
}

static void add_leak(struct search *search, struct group *group)
{
    take(group, true);
    search->explained += hs_pace(&group->growth);
    g_ptr_array_add(search->leaks, group);
}

/* A site that does not leak as a whole may do so through one caller, beside a large cache or pool of another. */
static void judge_site(struct search *search, struct group *site)
{
    if (judge(search, site)) {
        add_leak(search, site);
        return;
    }
    take(site, site->is_handover);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) stacks = g_ptr_array_new();
    EACH(struct member, member, site->members)
    if (!member->is_taken && held_by(member->holding, HS_WARM_UP_TICK) >= search->bar.bytes / site->members->len)
        g_ptr_array_add(group_for(search, known, member->holding->stack, site->code, stacks)->members, member);
    struct group *leaking = new_group(search, site->code);
    EACH(struct group, stack, stacks)
    {
        if (stack->members->len < site->members->len && judge(search, stack)) {
            g_ptr_array_extend(leaking->members, stack->members, NULL, NULL);
            leaking->growth = stack->growth;
        }
        take(stack, stack->is_handover);
    }
    if (leaking->members->len) {
        struct hs_curve curve = curve_of(search, leaking->members, NULL);
        curve = at_age(&curve, leaking->growth.age);
        struct hs_growth all = hs_measure(&curve, leaking->growth.start);
        all.pattern = leaking->growth.pattern;
        leaking->growth = all.bytes > leaking->growth.bytes ? all : leaking->growth;
        add_leak(search, leaking);
    }
}

static int by_pace(gconstpointer left, gconstpointer right)
{
    double first = hs_pace(&(*(struct group *const *)left)->growth);
    double second = hs_pace(&(*(struct group *const *)right)->growth);
    return (first < second) - (first > second);
}

/* Whether one site has most of a caller's growth, and so has had the last word on it. Its members are in order of site.
 */
static bool is_one_site(const struct group *caller)
{
    const struct group *site = NULL;
    double gained = 0, most = 0, all = 0;
    EACH(struct member, member, caller->members)
    {
        gained = member->site == site ? gained : 0;
        site = member->site;
        for (size_t i = 0; i < member->holding->span_count; i++) {
            const struct hs_span *span = &member->holding->spans[i];
            unsigned from = span->from[caller->growth.age];
            double weight = is_held(span) && from > caller->growth.start && from <= HS_TICKS ? span->weight : 0;
            gained += weight;
            all += weight;
        }
        most = fmax(most, gained);
    }
    return most >= HS_COMPARABLE * all;
}

/* The innermost caller that accounts for most of what the free members leak together; NULL if they do not. */
static struct group *find_caller(struct search *search)
{
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) callers = g_ptr_array_new();
    struct group *all = group_for(search, known, NULL, NULL, callers);
    EACH(struct group, site, search->sites)
    {
        EACH(struct member, member, site->members)
        {
            const struct hs_named_stack *stack = member->holding->stack;
            if (!member->is_taken)
                g_ptr_array_add(all->members, member);
            for (uint32_t i = 0; !member->is_taken && i < stack->site_depth; i++) {
                const struct hs_code *code = stack->frames[i].code;
                if (code->rank > MAX(stack->code->rank,
                                     HS_RANK_HOSTED)) /* such as a library's loop between two of the user's functions */
                    continue;
                struct group *caller = group_for(search, known, code, code, callers);
                if (!caller->members->len || caller->members->pdata[caller->members->len - 1] != member)
                    g_ptr_array_add(caller->members, member);
                caller->depth = MAX(caller->depth, i + 1);
            }
        }
    }
    double fastest = 0;
    EACH(struct group, caller, callers)
    {
        if (judge(search, caller) && caller->growth.is_even && !is_one_site(caller))
            fastest = fmax(fastest, hs_pace(&caller->growth));
        else
            caller->growth.pattern = HS_PATTERN_NONE;
    }
    struct group *chosen = NULL;
    EACH(struct group, caller, callers)
    if (caller->growth.pattern && hs_pace(&caller->growth) >= HS_MOST_OF * fastest &&
        (!chosen || caller->depth > chosen->depth))
        chosen = caller;
    return chosen;
}

/* Sites that are a small share of all the growth are offered to their callers. Those that none takes stay as they are.
 */
static void judge_callers(struct search *search)
{
    g_autoptr(GPtrArray) leaks = search->leaks, free_members = g_ptr_array_new();
    search->leaks = g_ptr_array_new();
    g_ptr_array_sort(leaks, by_pace);
    EACH(struct group, site, search->sites)
    EACH(struct member, member, site->members)
    if (!member->is_taken)
        g_ptr_array_add(free_members, member);
    struct hs_curve rest = curve_of(search, free_members, NULL);
    rest = at_age(&rest, 1);
    struct hs_growth spread = hs_measure(&rest, HS_TICKS / 2);
    double left = search->explained + hs_pace(&spread);
    search->explained = 0;
    guint named = 0;
    for (; named < leaks->len && hs_pace(&((struct group *)leaks->pdata[named])->growth) >= HS_OWN_NAME * left;
         named++) {
        add_leak(search, leaks->pdata[named]);
        left -= hs_pace(&((struct group *)leaks->pdata[named])->growth);
    }
    for (guint i = named; i < leaks->len; i++)
        take(leaks->pdata[i], false);

    for (struct group *caller; (caller = find_caller(search));) {
        /* A caller that adds little to one site is that site. */
        struct group *leak = caller;
        for (guint i = named; i < leaks->len; i++) {
            struct group *site = leaks->pdata[i];
            if (leak == caller && hs_pace(&site->growth) >= HS_OWN_NAME * hs_pace(&caller->growth) &&
                g_ptr_array_find(caller->members, site->members->pdata[0], NULL))
                leak = site;
        }
        add_leak(search, leak);
    }
    for (guint i = named; i < leaks->len; i++)
        if (!((struct member *)((struct group *)leaks->pdata[i])->members->pdata[0])->is_taken)
            add_leak(search, leaks->pdata[i]);
}

static void set_rate(struct hs_suspect *suspect, double seconds)
{
    suspect->rate = hs_pace(&suspect->growth) / seconds;
    suspect->deviation = sqrt(suspect->growth.variance) * HS_TICKS / (HS_TICKS - suspect->growth.start) / seconds;
}

/* One process's share of a group. Stacks that stopped in the warm-up are a cache beside the leak, and do not count as
 * its bytes, unless they grew at about its pace: then only its caller changed. */
static struct hs_suspect suspect_of(struct search *search, const struct group *group, const struct hs_subject *subject)
{
    struct hs_curve curve = curve_of(search, group->members, subject), aged = at_age(&curve, group->growth.age);
    struct hs_suspect suspect = {.process = subject->process,
                                 .view = subject->view,
                                 .timeline = subject->timeline,
                                 .part = HS_PART_COUNT,
                                 .code = group->code,
                                 .growth = hs_measure(&aged, group->growth.start),
                                 .is_handover = group->is_handover};
    suspect.growth.pattern = group->growth.pattern;
    bool has_cache = hs_is_leak(&group->growth) &&
                     HS_COMPARABLE * (double)(held_since(curve.spans, curve.span_count, -1).value -
                                              held_since(curve.spans, curve.span_count, HS_WARM_UP_TICK).value) >
                         HS_WARM_UP * hs_pace(&suspect.growth);
    g_autoptr(GHashTable) sites = g_hash_table_new(NULL, NULL);
    double most = -1;
    EACH(struct member, member, group->members)
    {
        const struct hs_holding *holding = member->holding;
        double held = held_by(holding, -1), gained = held_by(holding, group->growth.pattern ? HS_WARM_UP_TICK : -1);
        if (member->subject != subject || (has_cache && gained == 0))
            continue;
        suspect.bytes += held;
        suspect.allocated += holding->allocated;
        suspect.stack_count += held > 0;
        for (size_t i = 0; holding->is_threads && i < holding->span_count; i++)
            suspect.threads += is_held(&holding->spans[i]);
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
static void share_out(struct search *search, const struct group *leak, const struct hs_subject *peers, guint count,
                      GArray *suspects)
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
    double shown = 0, rates = 0;
    for (struct hs_suspect *share = shares; share < shares + count; share++) {
        const struct hs_growth *growth = &share->growth;
        unsigned rising = (growth->windows[0] > 0) + (growth->windows[1] > 0) + (growth->windows[2] > 0);
        share->is_pooled = !hs_reaches(growth->bytes, growth->variance, search->bar);
        if (share->is_pooled ? growth->bytes <= fmax(0, least)
                             : rising < HS_WINDOWS - (growth->pattern == HS_PATTERN_BUFFER))
            continue;
        shown += growth->bytes;
        rates += share->rate;
        g_array_append_vals(suspects, share, 1);
    }
    if (shown < HS_MOST_OF * sum) {
        g_array_set_size(suspects, first);
        take(leak, false);
    }
    /* Their mean is a better rate than its own for each that does not clearly differ from it. */
    for (guint i = first; i < suspects->len; i++) {
        struct hs_suspect *share = &g_array_index(suspects, struct hs_suspect, i);
        double mean = rates / (suspects->len - first);
        if (share->is_pooled || fabs(share->rate - mean) < HS_CLEARLY * share->deviation) {
            share->deviation *= sqrt(mean / share->rate);
            share->rate = mean;
        }
    }
}

/* Names what is large in a site that does not leak. */
static void add_bystander(struct search *search, struct group *site, const struct hs_subject *subject, GArray *suspects)
{
    struct hs_curve curve = curve_of(search, site->members, NULL);
    double inherited = 0, notable = fmax(HS_NOTABLE_BYTES, HS_NOTABLE_SHARE * subject->timeline->highest);
    for (const struct hs_span *span = curve.spans; span < curve.spans + curve.span_count; span++)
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
    if (curve.level[highest] > HS_SPIKE * curve.level[HS_TICKS]) {
        suspect.bytes = curve.level[highest];
        suspect.kind = suspect.allocated > HS_SPIKE * suspect.bytes ? HS_FINDING_STEADY : HS_FINDING_SPIKE;
        suspect.tick = highest;
    }
    if (suspect.bytes >= notable)
        g_array_append_val(suspects, suspect);
}

static int by_site(gconstpointer left, gconstpointer right)
{
    const struct hs_named_stack *first = (*(struct member *const *)left)->holding->stack;
    const struct hs_named_stack *second = (*(struct member *const *)right)->holding->stack;
    int order = (first->code->index > second->code->index) - (first->code->index < second->code->index);
    return order ? order : strcmp(first->heap, second->heap);
}

/* Sites that free nothing come first, since their growth is certain, and the trail can vouch only for the rest. */
static int by_certainty(gconstpointer left, gconstpointer right)
{
    const struct group *first = *(struct group *const *)left, *second = *(struct group *const *)right;
    double one = freed_by(first->members) / (first->level[HS_TICKS] + 1);
    double other = freed_by(second->members) / (second->level[HS_TICKS] + 1);
    return (one > other) - (one < other);
}

struct hs_bar hs_bar_of(const struct hs_timeline *timeline, double deviations)
{
    double least = CLAMP(HS_LEAST_SHARE * timeline->highest, HS_FEWEST_LEAKED_BYTES, HS_MOST_LEAKED_BYTES);
    return (struct hs_bar){deviations, least, timeline->seconds};
}

/* Judges those of `members` that are of these peers and not yet taken. */
static struct search search_among(GPtrArray *members, const struct hs_subject *peers, guint count, double deviations)
{
    struct search search = {.first = peers->timeline,
                            .is_watched = true,
                            .sites = g_ptr_array_new(),
                            .groups = g_ptr_array_new_with_free_func(free_group),
                            .leaks = g_ptr_array_new(),
                            .spans = g_array_new(false, false, sizeof(struct hs_span))};
    for (const struct hs_subject *peer = peers; peer < peers + count; peer++) {
        search.is_watched &= peer->timeline->is_watched;
        for (unsigned tick = 0; tick <= HS_TICKS; tick++)
            search.trail[tick] += peer->timeline->trail[tick];
    }
    search.bar = hs_bar_of(search.first, deviations);
    search.bar.bytes *= sqrt(count);

    g_ptr_array_sort(members, by_site);
    struct member *previous = NULL;
    EACH(struct member, member, members)
    {
        bool is_new = !previous || by_site(&previous, &member) != 0;
        member->site = is_new ? new_group(&search, member->holding->stack->code) : previous->site;
        if (is_new)
            g_ptr_array_add(search.sites, member->site);
        g_ptr_array_add(member->site->members, member);
        previous = member;
    }
    EACH(struct group, site, search.sites)
    {
        memcpy(site->level, curve_of(&search, site->members, NULL).level, sizeof site->level);
        for (unsigned tick = 0; tick <= HS_TICKS; tick++)
            search.whole[tick] += site->level[tick];
    }
    g_ptr_array_sort(search.sites, by_certainty);
    EACH(struct group, site, search.sites)
    judge_site(&search, site);
    judge_callers(&search);
    return search;
}

static void clear_search(struct search *search)
{
    g_ptr_array_unref(search->sites);
    g_ptr_array_unref(search->groups);
    g_ptr_array_unref(search->leaks);
    g_array_unref(search->spans);
}

/* Of many peers with the same fading cache, one will look steady by chance. So what they do not show together counts
 * only in one that stands out from the others. */
static bool stands_out(struct search *pool, const struct group *leak, const struct hs_suspect *suspect, guint count)
{
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) alike = g_ptr_array_new();
    EACH(struct member, member, leak->members)
    g_hash_table_add(stacks, (gpointer)member->holding->stack);
    EACH(struct group, site, pool->sites)
    EACH(struct member, member, site->members)
    if (member->subject->process != suspect->process && g_hash_table_contains(stacks, member->holding->stack))
        g_ptr_array_add(alike, member);
    struct hs_curve curve = curve_of(pool, alike, NULL);
    curve = at_age(&curve, suspect->growth.age);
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
            struct member member = {.holding = hs_timeline_holding(peers[i].timeline, j), .subject = &peers[i]};
            if (with_backing || !member.holding->is_backing)
                g_ptr_array_add(members, g_memdup2(&member, sizeof member));
        }
        ends[i] = members->len;
    }
    g_autoptr(GPtrArray) pooled = g_ptr_array_new();
    if (count > 1)
        g_ptr_array_extend(pooled, members, NULL, NULL);
    struct search pool = search_among(pooled, peers, count, deviations);
    EACH(struct member, member, pooled)
    member->is_taken = false;
    EACH(struct group, leak, pool.leaks)
    {
        take(leak, true);
        share_out(&pool, leak, peers, count, suspects);
    }

    for (guint i = 0; i < count; i++) {
        g_autoptr(GPtrArray) own = g_ptr_array_new();
        for (guint j = i ? ends[i - 1] : 0; j < ends[i]; j++)
            if (!((struct member *)members->pdata[j])->is_taken)
                g_ptr_array_add(own, members->pdata[j]);
        struct search search = search_among(own, &peers[i], 1, deviations);
        EACH(struct group, leak, search.leaks)
        {
            struct hs_suspect suspect = suspect_of(&search, leak, &peers[i]);
            suspect.growth = leak->growth;
            set_rate(&suspect, peers[i].timeline->busy);
            if (count == 1 || stands_out(&pool, leak, &suspect, count))
                g_array_append_val(suspects, suspect);
        }
        EACH(struct group, site, search.sites)
        {
            for (guint j = site->members->len; !site->is_handover && j-- > 0;)
                if (((struct member *)site->members->pdata[j])->is_taken)
                    g_ptr_array_remove_index_fast(site->members, j);
            add_bystander(&search, site, &peers[i], suspects);
        }
        clear_search(&search);
    }
    clear_search(&pool);
}

unsigned hs_count_tests(const struct hs_timeline *timeline)
{
    g_autoptr(GHashTable) samples = g_hash_table_new(NULL, NULL);
    unsigned tests = timeline->has_rss ? HS_PART_COUNT : 0;
    for (guint i = 0; i < timeline->holdings->len; i++) {
        const struct hs_holding *holding = hs_timeline_holding(timeline, i);
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(samples, holding->stack->code));
        for (const struct hs_span *span = holding->spans; span < holding->spans + holding->span_count; span++)
            tests += is_held(span) && span->from[0] > HS_WARM_UP_TICK && ++count == HS_TESTABLE_SAMPLES;
        g_hash_table_insert(samples, (gpointer)holding->stack->code, GUINT_TO_POINTER(count));
    }
    return tests;
}

void hs_find_growing_parts(struct hs_subject subject, double deviations, double explained, GArray *suspects)
{
    const struct hs_timeline *timeline = subject.timeline;
    struct hs_bar bar = {deviations, HS_LEAST_RESIDENT_RISE, timeline->seconds};
    struct hs_curve rss = plain_curve(timeline->rss, timeline->is_seen);
    for (enum hs_part_kind part = 0; timeline->has_rss && part < HS_PART_COUNT; part++) {
        struct hs_curve curve = plain_curve(timeline->parts[part], timeline->is_seen);
        bool is_estimated = timeline->coverage.parts[part].variance > 0;
        curve.spans = (const struct hs_span *)(void *)timeline->spans->data;
        curve.span_count = is_estimated ? timeline->spans->len : 0;
        struct hs_suspect suspect = {.process = subject.process,
                                     .timeline = timeline,
                                     .part = part,
                                     .growth = hs_judge(&curve, 0, 0, bar),
                                     .bytes = (double)timeline->coverage.parts[part].value};
        struct hs_growth whole = hs_measure(&rss, suspect.growth.start);
        suspect.growth.pattern *= part >= HS_PART_COPIED || whole.bytes >= HS_COMPARABLE * suspect.growth.bytes;
        set_rate(&suspect, timeline->seconds);

        double gained = curve.level[HS_TICKS] - (part == HS_PART_COPIED ? 0 : curve.level[0]);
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
        all = plain_curve(timeline->parts[suspect->part], timeline->is_seen);
    for (guint i = 0; suspect->largest && i < timeline->holdings->len; i++) {
        const struct hs_holding *holding = hs_timeline_holding(timeline, i);
        if (!has_frame(holding->stack, suspect->code))
            continue;
        for (const struct hs_span *span = holding->spans; span < holding->spans + holding->span_count; span++) {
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
