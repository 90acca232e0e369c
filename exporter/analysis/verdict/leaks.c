#include "exporter/analysis/verdict/leaks.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/verdict/held.h"
#include "exporter/analysis/verdict/wording.h"

enum { MOST_NOTES = 20 };

static const struct hs_timeline *timeline_of(const struct hs_watched_process *process)
{
    return process->views[process->views[HS_VIEW_HEAPS] ? HS_VIEW_HEAPS : HS_VIEW_MAPPINGS];
}

static bool ran_at(const struct hs_trial *trial, const struct hs_suspect *suspect, double time)
{
    const struct hs_stored_process *process = trial->processes[suspect->process].stored;
    return process->started <= time && time <= process->until;
}

/* The time at which most of these ran together; of equal ones, the latest. */
static double busiest_time(const struct hs_trial *trial, const struct hs_suspect *suspects, guint count)
{
    double best = 0;
    guint most = 0;
    for (guint i = 0; i < count; i++) {
        const struct hs_stored_process *process = trial->processes[suspects[i].process].stored;
        double middle = process->started + hs_process_life(process) / 2;
        guint together = 0;
        for (guint j = 0; j < count; j++)
            together += ran_at(trial, &suspects[j], middle);
        if (together > most || (together == most && middle > best)) {
            most = together;
            best = middle;
        }
    }
    return best;
}

static const char *keep(struct hs_verdict *verdict, char *text)
{
    const char *kept = hs_profile_string(verdict->storage, text);
    g_free(text);
    return kept;
}

static void name_place(struct hs_finding *finding, const struct hs_suspect *suspect)
{
    const struct hs_named_stack *stack = finding->stack = suspect->largest;
    finding->file = "";
    if (!stack) {
        struct hs_part_words words = suspect->timeline->words[suspect->part];
        finding->site = words.place;
        finding->heap = words.name;
        finding->advice = words.advice;
        return;
    }
    finding->heap = stack->heap;
    finding->code = suspect->code;
    finding->site = suspect->code ? suspect->code->name : "[many sites]";
    finding->site_depth = stack->site_depth;
    while (suspect->code && finding->site_depth && stack->frames[finding->site_depth - 1].code != suspect->code)
        finding->site_depth--;
    if (suspect->code && finding->site_depth) {
        finding->file = suspect->code->file;
        finding->line = stack->frames[finding->site_depth - 1].line;
    }
}

static void list_charged(struct hs_verdict *verdict, struct hs_finding *leak, const struct hs_suspect *suspects,
                         guint count)
{
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    for (const struct hs_suspect *suspect = suspects; suspect < suspects + count; suspect++) {
        for (guint i = 0; i < suspect->timeline->holdings->len; i++) {
            const struct hs_holding *holding = hs_timeline_holding(suspect->timeline, i);
            bool is_alike = holding->stack->heap == leak->heap || holding->stack->code != suspect->code;
            if (holding->is_charged && holding->charged_to == suspect->code && is_alike)
                g_hash_table_add(stacks, (gpointer)holding->stack);
        }
    }
    uint32_t *indexes = hs_profile_allocate(verdict->storage, g_hash_table_size(stacks) * sizeof *indexes);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, stacks);
    for (gpointer stack; g_hash_table_iter_next(&iterator, &stack, NULL);)
        indexes[leak->charged_count++] = ((const struct hs_named_stack *)stack)->index;
    leak->charged = indexes;
}

static struct hs_finding finding_of(struct hs_verdict *verdict, const struct hs_trial *trial,
                                    const struct hs_suspect *suspects, guint count)
{
    int *pids = hs_profile_allocate(verdict->storage, count * sizeof *pids);
    struct hs_finding finding = {.kind = suspects->kind, .pids = pids};
    const struct hs_suspect *largest = NULL;
    double time = busiest_time(trial, suspects, count), variance = 0;
    for (const struct hs_suspect *suspect = suspects; suspect < suspects + count; suspect++) {
        if (suspect == suspects || suspect->process != suspect[-1].process)
            pids[finding.pid_count++] = trial->processes[suspect->process].stored->pid;
        if (!ran_at(trial, suspect, time))
            continue;
        largest = !largest || suspect->bytes > largest->bytes ? suspect : largest;
        finding.bytes = hs_add(finding.bytes, hs_round(suspect->bytes));
        finding.threads += suspect->threads;
        finding.bytes_per_second += suspect->growth.pattern ? suspect->rate : 0;
        variance += suspect->growth.pattern ? pow(suspect->deviation, 2) : 0;
    }
    largest = largest ? largest : suspects;
    double scale = largest->timeline->seconds, pace = finding.bytes_per_second * scale;
    struct hs_interval interval =
        hs_estimate_interval((struct hs_estimate){hs_round(pace), variance * scale * scale, pace});
    finding.rate_low = scale > 0 ? fmax(0, (double)interval.low / scale) : 0;
    finding.rate_high = scale > 0 ? (double)interval.high / scale : 0;
    finding.stack_count = largest->stack_count;
    finding.process = largest->process;
    finding.past = largest->past;
    finding.doubt = largest->doubt;
    finding.resident_share = hs_resident_share(trial, largest);
    name_place(&finding, largest);
    if (finding.kind == HS_FINDING_LEAK) {
        list_charged(verdict, &finding, suspects, count);
        finding.handler = hs_find_handler(largest->timeline, finding.stack);
    }
    finding.who = keep(verdict, hs_describe_processes(trial, suspects, count));
    finding.evidence = keep(verdict, hs_describe_evidence(largest, &finding));
    return finding;
}

static int by_kind_and_size(gconstpointer left, gconstpointer right)
{
    const struct hs_finding *first = left, *second = right;
    if (first->kind != second->kind)
        return first->kind < second->kind ? -1 : 1;
    /* A name in brackets is no function that the user could go and look at. */
    if ((first->site[0] == '[') != (second->site[0] == '['))
        return first->site[0] == '[' ? 1 : -1;
    double one = (double)first->bytes * first->resident_share, other = (double)second->bytes * second->resident_share;
    return one != other ? (one < other) - (one > other) : strcmp(first->site, second->site);
}

static struct hs_findings *list_for(struct hs_verdict *verdict, const struct hs_suspect *suspect)
{
    if (suspect->kind <= HS_FINDING_UNEXPLAINED)
        return suspect->is_fixed ? &verdict->earlier : suspect->largest ? &verdict->leaks : &verdict->unexplained;
    return suspect->largest ? &verdict->others : &verdict->resident;
}

static void fill_list(struct hs_verdict *verdict, const struct hs_trial *trial, struct hs_findings *list)
{
    GArray *findings = g_array_sized_new(false, false, sizeof(struct hs_finding), 1);
    for (guint first = 0, count; first < trial->suspects->len; first += count) {
        const struct hs_suspect *suspects = &g_array_index(trial->suspects, struct hs_suspect, first);
        count = hs_count_alike(trial->suspects, first);
        if (list_for(verdict, suspects) == list) {
            struct hs_finding finding = finding_of(verdict, trial, suspects, count);
            if ((finding.resident_share == 1 && !finding.threads) || finding.kind <= HS_FINDING_TOO_SHORT)
                g_array_append_val(findings, finding);
        }
    }
    g_array_sort(findings, by_kind_and_size);
    list->count = findings->len;
    list->items = (const struct hs_finding *)(void *)g_array_free(findings, false);
}

/* Growth that is too recent to judge decides the answer only if it is a good part of the memory. */
static enum hs_answer answer_of(const struct hs_suspect *suspect)
{
    if (suspect->kind <= HS_FINDING_UNEXPLAINED)
        return suspect->kind == HS_FINDING_LEAK ? HS_ANSWER_LEAK : HS_ANSWER_UNEXPLAINED;
    double whole = suspect->largest ? suspect->timeline->highest : suspect->timeline->rss[HS_TICKS];
    bool is_large = suspect->doubt || suspect->growth.bytes >= HS_DOUBTFUL_SHARE * whole;
    return suspect->kind == HS_FINDING_TOO_SHORT && is_large ? HS_ANSWER_TOO_SHORT : HS_ANSWER_NO_LEAK;
}

static bool can_show_a_leak(const struct hs_timeline *timeline)
{
    return timeline && timeline->seconds >= HS_SHORTEST_HISTORY && (timeline->is_watched || !timeline->lacks_births);
}

/* What a process has that only its RSS can speak for, as advice; NULL if nothing. */
static const char *unseen_in(const struct hs_trial *trial, const struct hs_timeline *timeline)
{
    return !timeline || hs_filter_is_set(trial->filter) ? NULL : timeline->coverage.advice ?: timeline->unsampled;
}

/* Whether its RSS was read too seldom, though its samples cannot clear it. After attaching they never can. */
static bool lacks_readings(const struct hs_trial *trial, const struct hs_timeline *timeline)
{
    return timeline && !timeline->has_rss && !hs_filter_is_set(trial->filter) &&
           (timeline->is_attached || timeline->unsampled ||
            (timeline->coverage.advice && timeline->highest < HS_COMPARABLE * (double)timeline->coverage.rss));
}

/* Others than the principal put the service in doubt if they ran for a good part of it, and none of their like was read
 * often enough. Gives the advice on one of them, or NULL. */
static const char *unseen_in_others(const struct hs_trial *trial, bool *is_in_doubt)
{
    g_autoptr(GHashTable) judged = g_hash_table_new(g_str_hash, g_str_equal);
    const struct hs_watched_process *process, *end = trial->processes + trial->count;
    for (process = trial->processes; process < end; process++)
        if (!process->is_parent && timeline_of(process) && timeline_of(process)->has_rss)
            g_hash_table_add(judged, process->stored->name);
    const char *advice = NULL;
    double unseen = 0, unjudged = 0;
    for (process = trial->processes; process < end; process++) {
        const struct hs_timeline *timeline = timeline_of(process);
        if (!can_show_a_leak(timeline) || !unseen_in(trial, timeline))
            continue;
        advice = unseen_in(trial, timeline);
        unseen += timeline->seconds;
        if (lacks_readings(trial, timeline) && !g_hash_table_contains(judged, process->stored->name))
            unjudged += timeline->seconds;
    }
    *is_in_doubt = unjudged > HS_PASSING * trial->seconds;
    return unseen > HS_PASSING * trial->seconds ? advice : NULL;
}

static void add_answers(struct hs_verdict *verdict, const struct hs_trial *trial)
{
    verdict->process_count = trial->count;
    verdict->processes = hs_profile_allocate(verdict->storage, trial->count * sizeof *verdict->processes);
    verdict->principal = hs_service_principal(verdict->service);
    bool is_in_doubt;
    verdict->unseen = unseen_in_others(trial, &is_in_doubt);
    verdict->answer = is_in_doubt ? HS_ANSWER_TOO_SHORT : HS_ANSWER_NO_LEAK;
    for (guint i = 0; i < trial->count; i++) {
        const struct hs_watched_process *process = &trial->processes[i];
        const struct hs_timeline *timeline = timeline_of(process);
        enum hs_answer answer =
            can_show_a_leak(timeline) && !lacks_readings(trial, timeline) ? HS_ANSWER_NO_LEAK : HS_ANSWER_TOO_SHORT;
        verdict->processes[i] = (struct hs_judged_process){.stored = process->stored, .answer = answer};
        if (process->stored == verdict->principal) {
            verdict->answer = MIN(verdict->answer, answer);
            verdict->unseen = unseen_in(trial, timeline) ?: verdict->unseen;
        }
    }
    for (guint i = 0; i < trial->suspects->len; i++) {
        const struct hs_suspect *suspect = &g_array_index(trial->suspects, struct hs_suspect, i);
        struct hs_judged_process *process = &verdict->processes[suspect->process];
        process->answer = MIN(process->answer, answer_of(suspect));
        process->is_fixed |= suspect->is_fixed && suspect->kind <= HS_FINDING_UNEXPLAINED;
        process->leak_rate += suspect->kind == HS_FINDING_LEAK ? suspect->rate : 0;
        process->unexplained_rate += suspect->kind == HS_FINDING_UNEXPLAINED ? suspect->rate : 0;
        if (!suspect->is_fixed && !suspect->is_newborn)
            verdict->answer = MIN(verdict->answer, answer_of(suspect));
    }
    if (!hs_verdict_is_alarm(verdict))
        return;
    verdict->unseen = NULL;
    verdict->principal =
        trial->processes[(verdict->leaks.count ? verdict->leaks : verdict->unexplained).items->process].stored;
}

static double resident_rate(struct hs_findings findings)
{
    double rate = 0;
    for (uint32_t i = 0; i < findings.count; i++)
        rate += findings.items[i].bytes_per_second * findings.items[i].resident_share;
    return rate;
}

void hs_verdict_add_note(struct hs_verdict *verdict, GPtrArray *notes, const char *text)
{
    const char *note = hs_profile_string(verdict->storage, text);
    if (!g_ptr_array_find(notes, note, NULL))
        g_ptr_array_add(notes, (gpointer)note);
}

static void add_notes(GPtrArray *notes, struct hs_verdict *verdict, const struct hs_timeline *timeline)
{
    for (char **caveat = timeline ? timeline->caveats : NULL; caveat && *caveat && notes->len < MOST_NOTES; caveat++)
        hs_verdict_add_note(verdict, notes, *caveat);
}

static void add_circumstances(struct hs_verdict *verdict, const struct hs_trial *trial)
{
    guint index = 0;
    g_ptr_array_find(verdict->service, verdict->principal, &index);
    const struct hs_timeline *principal = timeline_of(&trial->processes[index]);
    g_autoptr(GPtrArray) notes = g_ptr_array_new();
    hs_join_owners(verdict, verdict->leaks, notes);
    hs_join_owners(verdict, verdict->earlier, notes);
    add_notes(notes, verdict, principal);
    for (guint i = 0; i < trial->count; i++)
        add_notes(notes, verdict, timeline_of(&trial->processes[i]));
    const char **kept = hs_profile_allocate(verdict->storage, (notes->len + 1) * sizeof *kept);
    for (guint i = 0; i < notes->len; i++)
        kept[i] = notes->pdata[i];
    verdict->notes = kept;

    verdict->seconds = trial->seconds;
    verdict->seconds_to_limit = -1;
    if (!principal)
        return;
    verdict->is_attached = principal->is_attached;
    if (can_show_a_leak(principal))
        verdict->smallest_visible =
            hs_visible_pace(principal->interval, hs_bar_of(principal, trial->deviations)) / principal->busy;
    verdict->memory_limit = principal->memory_limit;
    double rate = resident_rate(verdict->leaks) + resident_rate(verdict->unexplained);
    if (principal->memory_limit && principal->memory_used && rate > 0)
        verdict->seconds_to_limit = fmax(0, (double)(principal->memory_limit - principal->memory_used) / rate);
}

struct hs_verdict *hs_verdict_of_trial(struct hs_trial *trial)
{
    hs_trial_run(trial);
    struct hs_verdict *verdict = g_new0(struct hs_verdict, 1);
    verdict->storage = hs_profile_new();
    verdict->stacks = g_steal_pointer(&trial->stacks);
    verdict->service = g_ptr_array_ref(trial->service);
    verdict->owners = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
    struct hs_findings *lists[] = {&verdict->leaks, &verdict->unexplained, &verdict->others, &verdict->resident,
                                   &verdict->earlier};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        fill_list(verdict, trial, lists[i]);
    add_answers(verdict, trial);
    add_circumstances(verdict, trial);
    verdict->headline = hs_filter_is_set(trial->filter) && !hs_stacks_count(verdict->stacks)
                            ? "No stack passes the filter, so nothing was judged."
                            : keep(verdict, hs_describe_verdict(verdict));
    return verdict;
}

struct hs_verdict *hs_verdict_of_folder(const char *folder, const struct hs_filter *filter,
                                        const struct hs_scope *scope, bool quiet, GError **error)
{
    g_autoptr(GPtrArray) service = hs_service_read(folder, scope, error);
    g_autoptr(hs_trial) trial = service ? hs_trial_new(service, filter, scope ? scope->since : 0) : NULL;
    return trial && hs_trial_read(trial, folder, quiet, error) ? hs_verdict_of_trial(trial) : NULL;
}

void hs_verdict_free(struct hs_verdict *verdict)
{
    if (!verdict)
        return;
    const struct hs_findings lists[] = {verdict->leaks, verdict->unexplained, verdict->others, verdict->resident,
                                        verdict->earlier};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_free((gpointer)lists[i].items);
    g_hash_table_unref(verdict->owners);
    g_ptr_array_unref(verdict->service);
    hs_stacks_free(verdict->stacks);
    hs_profile_free(verdict->storage);
    g_free(verdict);
}
