#include "exporter/analysis/verdict/search.h"

#include <math.h>
#include <string.h>

static void free_group(gpointer group)
{
    g_ptr_array_unref(((struct hs_group *)group)->members);
    g_free(group);
}

static struct hs_group *new_group(struct hs_search *search, const struct hs_code *code)
{
    struct hs_group *group = g_new0(struct hs_group, 1);
    group->code = code;
    group->members = g_ptr_array_new();
    g_ptr_array_add(search->groups, group);
    return group;
}

static struct hs_group *group_for(struct hs_search *search, GHashTable *known, gconstpointer key,
                                  const struct hs_code *code, GPtrArray *list)
{
    struct hs_group *group = g_hash_table_lookup(known, key);
    if (!group) {
        group = new_group(search, code);
        g_hash_table_insert(known, (gpointer)key, group);
        g_ptr_array_add(list, group);
    }
    return group;
}

void hs_take(const struct hs_group *group, bool is_taken)
{
    HS_EACH(struct hs_member, member, group->members)
        member->is_taken = is_taken;
}

static void clear(const struct hs_group *group)
{
    HS_EACH(struct hs_member, member, group->members)
        member->is_cleared = group->is_handover;
}

static bool is_free(const struct hs_member *member)
{
    return !member->is_taken && !member->is_cleared;
}

static void add_leak(struct hs_search *search, struct hs_group *group)
{
    hs_take(group, true);
    search->explained += hs_pace(&group->growth);
    g_ptr_array_add(search->leaks, group);
}

/* A site that does not leak as a whole may do so through one caller, beside a large cache or pool of another. */
static void judge_site(struct hs_search *search, struct hs_group *site)
{
    if (hs_judge_group(search, site)) {
        add_leak(search, site);
        return;
    }
    clear(site);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) stacks = g_ptr_array_new();
    HS_EACH(struct hs_member, member, site->members)
        if (is_free(member) && hs_held_by(member->holding, HS_WARM_UP_TICK) >= search->bar.bytes / site->members->len)
            g_ptr_array_add(group_for(search, known, member->holding->stack, site->code, stacks)->members, member);
    struct hs_group *leaking = new_group(search, site->code);
    HS_EACH(struct hs_group, stack, stacks) {
        if (stack->members->len < site->members->len && hs_judge_group(search, stack)) {
            g_ptr_array_extend(leaking->members, stack->members, NULL, NULL);
            leaking->growth = stack->growth;
        }
        clear(stack);
    }
    if (leaking->members->len) {
        struct hs_curve curve = hs_curve_of_members(search, leaking->members, NULL);
        curve = hs_curve_at_age(&curve, leaking->growth.age);
        struct hs_growth all = hs_measure(&curve, leaking->growth.start);
        all.pattern = leaking->growth.pattern;
        leaking->growth = all.bytes > leaking->growth.bytes ? all : leaking->growth;
        add_leak(search, leaking);
    }

    /* A large site that turns over has had its verdict, and would only blur that of its callers. */
    double highest = 0;
    for (unsigned tick = 0; tick <= HS_TICKS; tick++)
        highest = fmax(highest, site->level[tick]);
    if (highest >= hs_visible_pace(search->first->interval, search->bar) &&
        hs_freed_by(site->members) >= HS_COMPARABLE * highest)
        HS_EACH(struct hs_member, member, site->members)
            member->is_cleared = true;
}

static int by_pace(gconstpointer left, gconstpointer right)
{
    double first = hs_pace(&(*(struct hs_group *const *)left)->growth);
    double second = hs_pace(&(*(struct hs_group *const *)right)->growth);
    return (first < second) - (first > second);
}

/* Whether one site has most of a caller's growth, and so has had the last word on it. Its members are in order of site.
 */
static bool is_one_site(const struct hs_group *caller)
{
    const struct hs_group *site = NULL;
    double gained = 0, most = 0, all = 0;
    HS_EACH(struct hs_member, member, caller->members) {
        gained = member->site == site ? gained : 0;
        site = member->site;
        for (size_t i = 0; i < member->holding->span_count; i++) {
            const struct hs_span *span = &member->holding->spans[i];
            unsigned from = span->from[caller->growth.age];
            double weight = hs_is_held(span) && from > caller->growth.start && from <= HS_TICKS ? span->weight : 0;
            gained += weight;
            all += weight;
        }
        most = fmax(most, gained);
    }
    return most >= HS_COMPARABLE * all;
}

/* The innermost caller that accounts for most of what the free members leak together; NULL if they do not. */
static struct hs_group *find_caller(struct hs_search *search)
{
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) callers = g_ptr_array_new();
    struct hs_group *all = group_for(search, known, NULL, NULL, callers);
    HS_EACH(struct hs_group, site, search->sites) {
        HS_EACH(struct hs_member, member, site->members) {
            const struct hs_named_stack *stack = member->holding->stack;
            if (is_free(member))
                g_ptr_array_add(all->members, member);
            for (uint32_t i = 0; is_free(member) && i < stack->site_depth; i++) {
                const struct hs_code *code = stack->frames[i].code;
                if (code->rank > MAX(stack->code->rank,
                                     HS_RANK_HOSTED)) /* such as a library's loop between two of the user's functions */
                    continue;
                struct hs_group *caller = group_for(search, known, code, code, callers);
                if (!caller->members->len || caller->members->pdata[caller->members->len - 1] != member)
                    g_ptr_array_add(caller->members, member);
                caller->depth = MAX(caller->depth, i + 1);
            }
        }
    }
    /* Each caller is one more test. */
    struct hs_bar bar = search->bar;
    search->bar.deviations = hs_normal_deviations(hs_normal_tail(bar.deviations) / callers->len);
    double fastest = 0;
    HS_EACH(struct hs_group, caller, callers) {
        if (hs_judge_group(search, caller) && caller->growth.is_even && !is_one_site(caller))
            fastest = fmax(fastest, hs_pace(&caller->growth));
        else
            caller->growth.pattern = HS_PATTERN_NONE;
    }
    search->bar = bar;
    struct hs_group *chosen = NULL;
    HS_EACH(struct hs_group, caller, callers)
        if (caller->growth.pattern && hs_pace(&caller->growth) >= HS_MOST_OF * fastest &&
            (!chosen || caller->depth > chosen->depth))
            chosen = caller;
    return chosen;
}

/* Sites that are a small share of all the growth are offered to their callers. Those that none takes stay as they are.
 */
static void judge_callers(struct hs_search *search)
{
    g_autoptr(GPtrArray) leaks = search->leaks, free_members = g_ptr_array_new();
    search->leaks = g_ptr_array_new();
    g_ptr_array_sort(leaks, by_pace);
    HS_EACH(struct hs_group, site, search->sites)
        HS_EACH(struct hs_member, member, site->members)
            if (is_free(member))
                g_ptr_array_add(free_members, member);
    struct hs_curve rest = hs_curve_of_members(search, free_members, NULL);
    rest = hs_curve_at_age(&rest, 1);
    struct hs_growth spread = hs_measure(&rest, HS_TICKS / 2);
    double left = search->explained + hs_pace(&spread);
    search->explained = 0;
    guint named = 0;
    for (; named < leaks->len && hs_pace(&((struct hs_group *)leaks->pdata[named])->growth) >= HS_OWN_NAME * left;
         named++) {
        add_leak(search, leaks->pdata[named]);
        left -= hs_pace(&((struct hs_group *)leaks->pdata[named])->growth);
    }
    for (guint i = named; i < leaks->len; i++)
        hs_take(leaks->pdata[i], false);

    for (struct hs_group *caller; (caller = find_caller(search));)
        add_leak(search, caller);
    for (guint i = named; i < leaks->len; i++)
        if (!((struct hs_member *)((struct hs_group *)leaks->pdata[i])->members->pdata[0])->is_taken)
            add_leak(search, leaks->pdata[i]);
}

static int by_site(gconstpointer left, gconstpointer right)
{
    const struct hs_named_stack *first = (*(struct hs_member *const *)left)->holding->stack;
    const struct hs_named_stack *second = (*(struct hs_member *const *)right)->holding->stack;
    int order = (first->code->index > second->code->index) - (first->code->index < second->code->index);
    return order ? order : strcmp(first->heap, second->heap);
}

/* Sites that free nothing come first, since their growth is certain, and the trail can vouch only for the rest. */
static int by_certainty(gconstpointer left, gconstpointer right)
{
    const struct hs_group *first = *(struct hs_group *const *)left, *second = *(struct hs_group *const *)right;
    double one = hs_freed_by(first->members) / (first->level[HS_TICKS] + 1);
    double other = hs_freed_by(second->members) / (second->level[HS_TICKS] + 1);
    return (one > other) - (one < other);
}

struct hs_search hs_search(GPtrArray *members, const struct hs_subject *peers, guint count, double deviations)
{
    struct hs_search search = {.first = peers->timeline,
                               .is_watched = true,
                               .sites = g_ptr_array_new(),
                               .groups = g_ptr_array_new_with_free_func(free_group),
                               .leaks = g_ptr_array_new(),
                               .spans = g_array_new(false, false, sizeof(struct hs_span))};
    for (const struct hs_subject *peer = peers; peer < peers + count; peer++) {
        search.is_watched &= peer->timeline->is_watched;
        for (unsigned tick = 0; tick <= HS_TICKS; tick++) {
            search.trail[tick] += peer->timeline->trail[tick];
            search.work[tick] += peer->timeline->work[tick];
        }
    }
    search.bar = hs_bar_of(search.first, deviations);
    search.bar.bytes *= sqrt(count);

    g_ptr_array_sort(members, by_site);
    struct hs_member *previous = NULL;
    HS_EACH(struct hs_member, member, members) {
        bool is_new = !previous || by_site(&previous, &member) != 0;
        member->site = is_new ? new_group(&search, member->holding->stack->code) : previous->site;
        if (is_new)
            g_ptr_array_add(search.sites, member->site);
        g_ptr_array_add(member->site->members, member);
        previous = member;
    }
    HS_EACH(struct hs_group, site, search.sites) {
        memcpy(site->level, hs_curve_of_members(&search, site->members, NULL).level, sizeof site->level);
        for (unsigned tick = 0; tick <= HS_TICKS; tick++)
            search.whole[tick] += site->level[tick];
    }
    g_ptr_array_sort(search.sites, by_certainty);
    HS_EACH(struct hs_group, site, search.sites)
        judge_site(&search, site);
    judge_callers(&search);
    return search;
}

void hs_search_clear(struct hs_search *search)
{
    g_ptr_array_unref(search->sites);
    g_ptr_array_unref(search->groups);
    g_ptr_array_unref(search->leaks);
    g_array_unref(search->spans);
}
