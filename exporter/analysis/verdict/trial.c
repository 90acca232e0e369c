#include "exporter/analysis/verdict/trial.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/verdict/past.h"
#include "exporter/base/text.h"

/* Profiles of a view to read: of one process, and of the whole service where that leaves each the fewest. */
enum {
    MOST_PROFILES = 40,
    FEWEST_PROFILES = HS_FEWEST_READINGS + 1,
    SERVICE_PROFILES = 2000,
    SERVICE_FILE_BYTES = 128 << 20
};

struct hs_trial *hs_trial_new(GPtrArray *service, const struct hs_filter *filter, double since)
{
    struct hs_trial trial = {.service = g_ptr_array_ref(service),
                             .filter = filter,
                             .since = since,
                             .stacks = hs_stacks_new(true),
                             .processes = g_new0(struct hs_watched_process, service->len),
                             .count = service->len,
                             .suspects = g_array_new(false, false, sizeof(struct hs_suspect))};
    for (guint i = 0; i < trial.count; i++) {
        const struct hs_stored_process *process = trial.processes[i].stored = service->pdata[i];
        trial.seconds = fmax(trial.seconds, process->until - fmax(since, trial.processes[0].stored->started));
    }
    return g_memdup2(&trial, sizeof trial);
}

void hs_trial_free(struct hs_trial *trial)
{
    for (guint i = 0; i < trial->count; i++)
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
            hs_timeline_free(trial->processes[i].views[view]);
    g_free(trial->processes);
    g_array_unref(trial->suspects);
    hs_stacks_free(trial->stacks);
    g_ptr_array_unref(trial->service);
    g_free(trial);
}

static void add_profile(void *timeline, const struct hs_history_file *file G_GNUC_UNUSED, struct hs_profile *profile)
{
    hs_timeline_add(timeline, profile);
    hs_profile_free(profile);
}

bool hs_trial_read(struct hs_trial *trial, const char *folder, bool quiet, GError **error)
{
    const struct hs_filter *filter = trial->filter;
    g_autoptr(GError) fault = NULL;
    double all_lives = 1e-9,
           budget = fmin(SERVICE_PROFILES, hs_service_profiles_in(trial->service, SERVICE_FILE_BYTES));
    bool any = false;
    for (guint i = 0; i < trial->count; i++)
        all_lives += hs_process_life(trial->processes[i].stored);
    for (struct hs_watched_process *process = trial->processes; process < trial->processes + trial->count; process++) {
        double share = budget * hs_process_life(process->stored) / all_lives;
        guint most = (guint)fmax(FEWEST_PROFILES, fmin(share, MOST_PROFILES));
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++) {
            g_autoptr(GArray) files = hs_history_thin(process->stored->files[view], most);
            if (!files->len ||
                (filter && filter->heap && hs_filter_wants_mappings(filter) != (view == HS_VIEW_MAPPINGS)))
                continue;
            process->views[view] = hs_timeline_new(trial->stacks, fmax(0, trial->since - process->stored->started));
            g_clear_error(&fault);
            any |= hs_history_read(files, filter, quiet, add_profile, process->views[view], &fault);
            hs_timeline_finish(process->views[view]);
            if (fault && !quiet && trial->count > 1)
                hs_say("skipped %s", fault->message);
        }
    }
    if (any || fault)
        return any || hs_fail(error, "%s", fault->message);
    return hs_fail(error, "%s: holds no profiles%s", folder,
                   hs_filter_wants_mappings(filter) ? " of direct mappings" : "");
}

static bool is_same_program(const struct hs_stored_process *one, const struct hs_stored_process *other)
{
    return strcmp(one->name, other->name) == 0;
}

static const struct hs_stored_process *process_of(const struct hs_trial *trial, const struct hs_suspect *suspect)
{
    return trial->processes[suspect->process].stored;
}

/* Profiles that do not name the parent have the first process that ran before and after a child in its place. */
static void find_parents(struct hs_trial *trial)
{
    for (guint i = 0; i < trial->count; i++) {
        const struct hs_stored_process *child = trial->processes[i].stored;
        for (guint j = 0; j < i; j++) {
            const struct hs_stored_process *elder = trial->processes[j].stored;
            bool spans_it = elder->started < child->started && (elder->until >= child->until || !elder->has_ended);
            if (is_same_program(elder, child) && (child->parent_pid ? child->parent_pid == elder->pid : spans_it)) {
                trial->processes[j].is_parent = true;
                break;
            }
        }
    }
}

static int by_program_and_life(gconstpointer left, gconstpointer right, gpointer trial)
{
    const struct hs_subject *first = left, *second = right;
    const struct hs_watched_process *processes = ((struct hs_trial *)trial)->processes;
    int order = strcmp(processes[first->process].stored->name, processes[second->process].stored->name);
    double one = first->timeline->seconds, other = second->timeline->seconds;
    return order ? order : (one < other) - (one > other);
}

static void judge_view(struct hs_trial *trial, enum hs_view view, bool with_backing)
{
    g_autoptr(GArray) subjects = g_array_new(false, false, sizeof(struct hs_subject));
    for (guint i = 0; i < trial->count; i++)
        if (trial->processes[i].views[view])
            g_array_append_vals(subjects, &(struct hs_subject){i, view, trial->processes[i].views[view]}, 1);
    g_array_sort_with_data(subjects, by_program_and_life, trial);
    const struct hs_subject *all = (const struct hs_subject *)(void *)subjects->data;
    for (guint first = 0, end = 1; first < subjects->len; first = end++) {
        while (end < subjects->len && HS_PEERS * all[end].timeline->seconds >= all[first].timeline->seconds &&
               is_same_program(trial->processes[all[end].process].stored, trial->processes[all[first].process].stored))
            end++;
        hs_find_suspects(all + first, end - first, trial->deviations, with_backing, trial->suspects);
    }
}

/* The stacks of fibers are large and hardly touched. They must not outrank what fills memory, or hasten the limit. */
double hs_resident_share(const struct hs_trial *trial, const struct hs_suspect *suspect)
{
    const struct hs_timeline *heaps = trial->processes[suspect->process].views[HS_VIEW_HEAPS];
    if (suspect->view != HS_VIEW_MAPPINGS || !heaps || !heaps->coverage.rss ||
        (double)heaps->mapped < HS_MOST_OF * suspect->bytes) /* then they were gone when RSS was read */
        return 1;
    /* The count of their pages may be older than RSS, so what is unseen may be theirs too. */
    int64_t own = suspect->threads ? heaps->coverage.stacks : heaps->coverage.mappings;
    double share = (double)(own + heaps->coverage.parts[HS_PART_UNSEEN].value) / fmax(1, suspect->bytes);
    return share < HS_COMPARABLE ? share : 1;
}

static void judge_resident_memory(struct hs_trial *trial)
{
    g_autofree double *explained = g_new0(double, trial->count);
    for (guint i = 0; i < trial->suspects->len; i++) {
        const struct hs_suspect *suspect = &g_array_index(trial->suspects, struct hs_suspect, i);
        if (suspect->kind == HS_FINDING_LEAK)
            explained[suspect->process] += suspect->rate * hs_resident_share(trial, suspect);
    }
    for (guint i = 0; i < trial->count; i++)
        if (trial->processes[i].views[HS_VIEW_HEAPS])
            hs_find_growing_parts((struct hs_subject){i, HS_VIEW_HEAPS, trial->processes[i].views[HS_VIEW_HEAPS]},
                                  trial->deviations, explained[i], trial->suspects);
}

static int by_place_and_kind(gconstpointer left, gconstpointer right)
{
    const struct hs_suspect *first = left, *second = right;
    int64_t one = first->code ? first->code->index : -1 - (int64_t)first->part;
    int64_t other = second->code ? second->code->index : -1 - (int64_t)second->part;
    int order = (one > other) - (one < other);
    order = order || !first->largest ? order : strcmp(first->largest->heap, second->largest->heap);
    return order ? order : (int)first->kind - (int)second->kind;
}

static int by_place_kind_and_process(gconstpointer left, gconstpointer right)
{
    const struct hs_suspect *first = left, *second = right;
    int order = by_place_and_kind(left, right);
    return order ? order : (first->process > second->process) - (first->process < second->process);
}

guint hs_count_alike(const GArray *suspects, guint first)
{
    const struct hs_suspect *all = (const struct hs_suspect *)(void *)suspects->data;
    guint end = first + 1;
    while (end < suspects->len && by_place_and_kind(&all[first], &all[end]) == 0)
        end++;
    return end - first;
}

/* The processes that show one growing place, and what the others have there. */
struct growing {
    const struct hs_trial *trial;
    struct hs_suspect *suspects;
    guint count;
    struct hs_counterpart *counterparts; /* by process; zero for those that show it */
    bool *shows_it;                      /* by process */
    double lived;                        /* by all in which it grows */
};

/* The samples that it took after its warm-up. */
static double work_of(const struct hs_timeline *timeline)
{
    return timeline->work[HS_TICKS] - timeline->work[HS_WARM_UP_TICK];
}

/* A young process grows as it warms up. It is cleared by an elder that once held as much there, and stopped. An
 * elder may also have stopped for want of work, so one that did little must have outlived all the young together. */
static bool is_youthful(const struct growing *growing, const struct hs_suspect *suspect)
{
    const struct hs_stored_process *young = process_of(growing->trial, suspect);
    for (guint i = 0; i < growing->trial->count; i++) {
        const struct hs_watched_process *elder = &growing->trial->processes[i];
        const struct hs_timeline *timeline = elder->views[suspect->view];
        if (timeline && !growing->shows_it[i] && !elder->is_parent && is_same_program(elder->stored, young) &&
            timeline->seconds >= HS_PEERS * suspect->timeline->seconds &&
            (work_of(timeline) >= HS_PEERS * work_of(suspect->timeline) || timeline->seconds >= growing->lived) &&
            growing->counterparts[i].highest >= HS_MOST_OF * suspect->bytes &&
            growing->counterparts[i].pace < HS_COMPARABLE * suspect->rate * timeline->seconds)
            return true;
    }
    return false;
}

/* The lives of the processes that show it, and of their like that grow there too, but too little to tell. */
static double time_lived(const struct growing *growing)
{
    const struct hs_suspect *first = growing->suspects;
    double lived = 0;
    for (guint i = 0; i < growing->trial->count; i++) {
        const struct hs_watched_process *process = &growing->trial->processes[i];
        const struct hs_timeline *timeline = process->views[first->view];
        if (growing->shows_it[i] || (timeline && is_same_program(process->stored, process_of(growing->trial, first)) &&
                                     growing->counterparts[i].pace > HS_COMPARABLE * first->rate * timeline->busy))
            lived += hs_process_life(process->stored);
    }
    return lived;
}

/* Jobs that grow until they end give all of it back. Workers that are recycled differ: one is always at work. */
static bool is_passing(const struct growing *growing)
{
    double longest = 0;
    const struct hs_stored_process *job = NULL;
    for (guint i = 0; i < growing->count; i++) {
        const struct hs_stored_process *process = process_of(growing->trial, &growing->suspects[i]);
        if (process->end.kind == HS_END_OOM)
            return false;
        longest = fmax(longest, hs_process_life(process));
        job = process->has_ended && (!job || process->until < job->until) ? process : job;
    }
    for (guint i = 0; job && HS_PEERS * hs_process_life(job) >= longest && i < growing->trial->count; i++) {
        const struct hs_stored_process *host = growing->trial->processes[i].stored;
        if (host->started <= job->started && host->until >= job->until + longest &&
            growing->lived < HS_PASSING * hs_process_life(host))
            return true;
    }
    return false;
}

/* A leak is a thing of the past if later processes would have shown it, and do not. They must have been in a position
 * to: they ran that code, or they are a new run of the same command. And their time counts only as far as they had as
 * much else to do. */
static bool is_fixed(const struct growing *growing)
{
    const struct hs_trial *trial = growing->trial;
    const struct hs_suspect *last = growing->suspects;
    for (guint i = 1; i < growing->count; i++)
        last = process_of(trial, &growing->suspects[i])->until > process_of(trial, last)->until ? &growing->suspects[i]
                                                                                                : last;
    const struct hs_stored_process *leaker = process_of(trial, last);
    const struct hs_timeline *leaking = trial->processes[last->process].views[HS_VIEW_HEAPS] ?: last->timeline;
    double load = work_of(leaking) / leaking->busy - (1 - HS_WARM_UP) * last->rate / fmax(1, leaking->interval);
    double run_ended = leaker->until, expected = 0, found = 0, visible = 0;
    for (guint i = 0; i < trial->count; i++) {
        const struct hs_stored_process *process = trial->processes[i].stored;
        const struct hs_timeline *heaps = trial->processes[i].views[HS_VIEW_HEAPS];
        if (!is_same_program(process, leaker))
            continue;
        if (process->started < run_ended)
            run_ended = fmax(run_ended, process->until);
        bool is_new_run = process->started >= run_ended && strcmp(process->command, leaker->command) == 0;
        bool began_late = last->growth.start > HS_TICKS / 2;
        if (!heaps || process->started < leaker->until || !(is_new_run || growing->counterparts[i].is_present) ||
            (!last->largest && !heaps->has_rss) ||
            heaps->seconds < fmax(HS_SHORTEST_HISTORY, last->timeline->seconds * (began_late ? 1 : HS_WARM_UP)))
            continue;
        expected += last->rate * (load > 0 ? fmin(heaps->busy, work_of(heaps) / load) : heaps->busy);
        found += growing->counterparts[i].pace;
        visible = fmax(visible, hs_visible_pace(heaps->interval, hs_bar_of(heaps, trial->deviations)));
    }
    return expected > visible && found < HS_FADING * HS_FADING * expected;
}

static void weigh(const struct hs_trial *trial, struct hs_suspect *suspects, guint count)
{
    g_autofree struct hs_counterpart *counterparts = g_new0(struct hs_counterpart, trial->count);
    g_autofree bool *shows_it = g_new0(bool, trial->count);
    bool is_brief = true;
    for (guint i = 0; i < count; i++) {
        shows_it[suspects[i].process] = true;
        is_brief &= suspects[i].timeline->seconds < HS_SHORTEST_HISTORY;
    }
    for (guint i = 0; i < trial->count; i++)
        if (!shows_it[i] && trial->processes[i].views[suspects->view])
            counterparts[i] = hs_counterpart_of(suspects, trial->processes[i].views[suspects->view]);
    struct growing growing = {trial, suspects, count, counterparts, shows_it, .lived = 0};
    growing.lived = time_lived(&growing);
    bool passing = is_passing(&growing), fixed = !passing && is_fixed(&growing);
    for (struct hs_suspect *suspect = suspects; suspect < suspects + count; suspect++) {
        suspect->is_passing = passing;
        suspect->is_youthful = !passing && is_youthful(&growing, suspect);
        suspect->is_fixed = fixed && !suspect->is_youthful;
        suspect->is_newborn = is_brief && growing.lived < HS_PASSING * trial->seconds;
        if (passing || suspect->is_youthful) {
            suspect->kind = passing ? HS_FINDING_SPIKE : HS_FINDING_WARM_UP;
        } else if (is_brief && suspect->kind < HS_FINDING_TOO_SHORT) {
            suspect->kind = HS_FINDING_TOO_SHORT;
            suspect->doubt = HS_DOUBT_BRIEF_LIVES;
        }
    }
}

void hs_trial_run(struct hs_trial *trial)
{
    unsigned tests = 1;
    for (guint i = 0; i < trial->count; i++)
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
            tests += trial->processes[i].views[view] ? hs_count_tests(trial->processes[i].views[view]) : 0;
    trial->deviations = hs_normal_deviations(HS_FALSE_ALARMS / tests);
    find_parents(trial);
    judge_view(trial, HS_VIEW_HEAPS, true);
    judge_view(trial, HS_VIEW_MAPPINGS, hs_filter_wants_mappings(trial->filter));
    hs_weigh_against_past(trial);
    if (!hs_filter_is_set(trial->filter))
        judge_resident_memory(trial);

    g_array_sort(trial->suspects, by_place_kind_and_process);
    for (guint first = 0, count; first < trial->suspects->len; first += count) {
        struct hs_suspect *suspects = &g_array_index(trial->suspects, struct hs_suspect, first);
        count = hs_count_alike(trial->suspects, first);
        if (suspects->kind <= HS_FINDING_TOO_SHORT)
            weigh(trial, suspects, count);
    }
    g_array_sort(trial->suspects, by_place_kind_and_process);
}
