#include "exporter/analysis/verdict/suspects.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/analysis/estimate.h"

/* The chance that sampling makes a leak of any steady group in a history. */
#define FALSE_ALARMS 0.002
#define FEWEST_DEVIATIONS 3.1
/* Enough for the other stacks of a site that is known to leak, and for a second look at what was found. */
#define LENIENT_DEVIATIONS 1.5
/* What is no leak is worth a word from this share of the largest heap. */
#define NOTABLE_SHARE 0.04
#define NOTABLE_BYTES 2e6
#define JUDGED_BYTES 32e3
enum { FEWEST_TO_CLEAR = 12, DEEPEST_SPLIT = 64 };

enum standing { OPEN = 1, LEAKING = 2, CLEARED = 4 };

struct member {
    const struct hs_named_stack *stack;
    const struct hs_life **lives;
    size_t life_count;
    double weight; /* of all its lives */
    enum standing standing;
};

struct search {
    const struct hs_timeline *timeline;
    const struct hs_life **lives; /* scratch */
    double deviations;            /* infinite while tests are being counted */
    unsigned tests;
};

/* What sets branches apart at each level of a site's tree. Equal keys are equal numbers. */
static uint64_t key_at(const struct hs_named_stack *stack, unsigned level)
{
    if (level == 0)
        return (uint64_t)stack->line;
    if (level == DEEPEST_SPLIT)
        return stack->index;
    return level < stack->site_depth ? (uintptr_t)stack->names[stack->site_depth - 1 - level] : 0;
}

static int by_site(const struct member *first, const struct member *second)
{
    int order = first->stack->site == second->stack->site ? 0 : strcmp(first->stack->site, second->stack->site);
    order = order ? order : strcmp(first->stack->heap, second->stack->heap);
    return order ? order : strcmp(first->stack->file, second->stack->file);
}

static int by_branch(const void *left, const void *right)
{
    const struct member *first = left, *second = right;
    int order = by_site(first, second);
    for (unsigned level = 0; !order && level <= DEEPEST_SPLIT; level++) {
        uint64_t one = key_at(first->stack, level), other = key_at(second->stack, level);
        order = (one > other) - (one < other);
    }
    return order;
}

static int by_birth(const void *left, const void *right)
{
    double first = (*(const struct hs_life *const *)left)->born, second = (*(const struct hs_life *const *)right)->born;
    return (first > second) - (first < second);
}

/* The group of those members that have one of the `standings`; valid until the next is gathered. */
static struct hs_group gather(struct search *search, const struct member *members, size_t count, unsigned standings)
{
    struct hs_group group = {.timeline = search->timeline, .lives = search->lives};
    for (const struct member *member = members; member < members + count; member++) {
        if (!(member->standing & standings))
            continue;
        for (size_t i = 0; i < member->life_count; i++)
            hs_timeline_add_level(search->timeline, search->lives[group.life_count++] = member->lives[i], group.levels);
        struct hs_turnover turnover =
            g_array_index(search->timeline->turnovers, struct hs_turnover, member->stack->index);
        group.turnover.bytes += turnover.bytes;
        group.turnover.objects += turnover.objects;
        group.is_copied = strcmp(member->stack->heap, "process") == 0;
    }
    qsort(search->lives, group.life_count, sizeof *search->lives, by_birth);
    return group;
}

static void settle(struct member *members, size_t count, enum standing standing)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].standing == OPEN)
            members[i].standing = standing;
}

/* A branch with a few samples can look like anything, and stays open for its parent to judge. */
static bool is_cleared(const struct hs_group *group, const struct hs_trend *trend)
{
    bool innocent = trend->pattern == HS_PATTERN_STOPPED || trend->pattern == HS_PATTERN_SLOWING ||
                    trend->pattern == HS_PATTERN_SPIKE || trend->pattern == HS_PATTERN_TURNS_OVER;
    return innocent && (group->life_count >= FEWEST_TO_CLEAR || trend->bytes / (double)group->life_count > 4e6);
}

static void judge_branch(struct search *search, struct member *members, size_t count, unsigned level)
{
    double weight = 0;
    for (size_t i = 0; i < count; i++)
        weight += members[i].weight;
    if (weight < JUDGED_BYTES)
        return;
    while (level <= DEEPEST_SPLIT && key_at(members[0].stack, level) == key_at(members[count - 1].stack, level))
        level++;
    for (size_t start = 0, end = 1; level <= DEEPEST_SPLIT && start < count; start = end++) {
        while (end < count && key_at(members[end].stack, level) == key_at(members[start].stack, level))
            end++;
        judge_branch(search, members + start, end - start, level + 1);
    }

    bool leaks_elsewhere = false;
    for (size_t i = 0; i < count; i++)
        leaks_elsewhere |= members[i].standing == LEAKING;
    struct hs_group group = gather(search, members, count, OPEN);
    if (group.life_count == 0)
        return;
    struct hs_trend trend = hs_trend_of(&group, leaks_elsewhere ? LENIENT_DEVIATIONS : search->deviations);
    search->tests += trend.testable;
    if (hs_trend_is_leak(&trend))
        settle(members, count, LEAKING);
    else if (is_cleared(&group, &trend))
        settle(members, count, CLEARED);
}

static void describe_members(struct hs_suspect *suspect, const struct search *search, const struct member *members,
                             size_t count, unsigned standings)
{
    double judged = hs_timeline_moment(search->timeline, suspect->trend.moment)->seconds, most = -1;
    for (const struct member *member = members; member < members + count; member++) {
        if (!(member->standing & standings))
            continue;
        double bytes = 0;
        for (size_t i = 0; i < member->life_count; i++)
            bytes += hs_life_seen_at(member->lives[i], judged) ? member->lives[i]->weight : 0;
        suspect->stack_count += bytes > 0;
        if (bytes > most) {
            most = bytes;
            suspect->largest = member->stack;
        }
    }
}

static struct hs_suspect suspect_of(struct search *search, const struct member *members, size_t count,
                                    unsigned standings, double deviations)
{
    struct hs_group group = gather(search, members, count, standings);
    if (group.life_count == 0)
        return (struct hs_suspect){0};
    struct hs_suspect suspect = {.trend = hs_trend_of(&group, deviations),
                                 .turnover = group.turnover,
                                 .last_bytes = group.levels[search->timeline->moments->len - 1]};
    describe_members(&suspect, search, members, count, standings);
    return suspect;
}

/* Leaks of unlike kinds need not look like one when put together. They are then told apart, by halves. */
static void report_leaks(struct search *search, const struct member *members, size_t count, GArray *suspects)
{
    struct hs_suspect suspect = suspect_of(search, members, count, LEAKING, 0);
    if (hs_trend_is_leak(&suspect.trend)) {
        g_array_append_val(suspects, suspect);
    } else if (suspect.largest && count > 1) {
        report_leaks(search, members, count / 2, suspects);
        report_leaks(search, members + count / 2, count - count / 2, suspects);
    }
}

static void report_site(struct search *search, const struct member *members, size_t count, GArray *suspects)
{
    report_leaks(search, members, count, suspects);
    double largest_heap = 0;
    for (guint i = 0; i < search->timeline->moments->len; i++)
        largest_heap = fmax(largest_heap, (double)hs_timeline_moment(search->timeline, i)->live_bytes);
    struct hs_suspect rest = suspect_of(search, members, count, OPEN | CLEARED, search->deviations);
    if (hs_trend_is_leak(&rest.trend))
        rest.trend.pattern = HS_PATTERN_UNPROVEN; /* none of its parts is one */
    if (rest.trend.pattern != HS_PATTERN_NONE && rest.trend.bytes >= fmax(NOTABLE_BYTES, NOTABLE_SHARE * largest_heap))
        g_array_append_val(suspects, rest);
}

/* Without `suspects`, only counts the tests. */
static void judge_sites(struct search *search, struct member *members, size_t count, GArray *suspects)
{
    for (size_t i = 0; i < count; i++)
        members[i].standing = OPEN;
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && by_site(&members[end], &members[start]) == 0)
            end++;
        judge_branch(search, members + start, end - start, 0);
        if (suspects)
            report_site(search, members + start, end - start, suspects);
    }
}

/* Hands each stack its part of `by_stack`, and returns how many stacks remain in `members`. */
static size_t enrol(const struct hs_timeline *timeline, bool with_backing, struct member *members,
                    const struct hs_life **by_stack)
{
    const struct hs_life *lives = (const struct hs_life *)timeline->lives->data;
    uint32_t stack_count = hs_stacks_count(timeline->stacks);
    for (guint i = 0; i < timeline->lives->len; i++)
        members[lives[i].stack].life_count++;
    for (uint32_t i = 0; i < stack_count; i++) {
        size_t room = members[i].life_count;
        members[i] = (struct member){.stack = hs_stacks_at(timeline->stacks, i), .lives = by_stack};
        by_stack += room;
    }
    for (guint i = 0; i < timeline->lives->len; i++) {
        struct member *member = &members[lives[i].stack];
        member->lives[member->life_count++] = &lives[i];
        member->weight += lives[i].weight;
    }
    size_t kept = 0;
    for (uint32_t i = 0; i < stack_count; i++)
        if (members[i].life_count && (with_backing || !members[i].stack->backs_a_heap))
            members[kept++] = members[i];
    qsort(members, kept, sizeof *members, by_branch);
    return kept;
}

GArray *hs_find_suspects(const struct hs_timeline *timeline, bool with_backing)
{
    g_autofree struct member *members = g_new0(struct member, hs_stacks_count(timeline->stacks) + 1);
    g_autofree const struct hs_life **by_stack = g_new(const struct hs_life *, timeline->lives->len + 1);
    g_autofree const struct hs_life **scratch = g_new(const struct hs_life *, timeline->lives->len + 1);
    size_t count = enrol(timeline, with_backing, members, by_stack);

    /* Only groups with enough samples can raise a false alarm, so only they raise the bar (Tarone's correction). */
    struct search search = {.timeline = timeline, .lives = scratch, .deviations = INFINITY};
    judge_sites(&search, members, count, NULL);
    search.deviations = fmax(FEWEST_DEVIATIONS, hs_normal_deviations(FALSE_ALARMS / MAX(search.tests, 1)));
    GArray *suspects = g_array_new(false, false, sizeof(struct hs_suspect));
    judge_sites(&search, members, count, suspects);
    return suspects;
}
