#include "exporter/render/listing.h"

#include <signal.h>
#include <string.h>

#include "exporter/analysis/verdict/wording.h"
#include "exporter/render/markup.h"

enum { MOST_PROCESSES = 500, SERVICE_MOMENTS = 2400, FEWEST_MOMENTS = 6, MOST_MOMENTS = 400, LISTED_MOMENTS = 40 };
enum { SERVICE_FILE_BYTES = 64 << 20 };
/* The first process has one of so many parts of the rows, and mappings have one beside the heaps'. */
enum { PARTS_FOR_FIRST = 3, PARTS_FOR_MAPPINGS = 5 };

enum merit { ORDINARY, ENDED_BADLY, ALARMING, NAMED_BY_A_FINDING, PRINCIPAL };

bool hs_listed_ended_badly(const struct hs_listed *process)
{
    const struct hs_end *end = &process->judged->stored->end;
    bool was_asked = end->signal == SIGTERM || end->signal == SIGINT || end->signal == SIGHUP;
    return end->kind == HS_END_OOM || (end->signal && !was_asked) || (end->status && process->failure);
}

static void name_processes(struct hs_listing *listing)
{
    const struct hs_report_options *options = listing->options;
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < listing->verdict->process_count; i++) {
        struct hs_listed *process = &listing->all[i];
        process->judged = &listing->verdict->processes[i];
        const struct hs_stored_process *stored = process->judged->stored;
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, GINT_TO_POINTER(stored->pid))) + 1;
        g_hash_table_insert(counts, GINT_TO_POINTER(stored->pid), GUINT_TO_POINTER(count));
        process->key = count > 1 ? g_strdup_printf("%d-%u", stored->pid, count) : g_strdup_printf("%d", stored->pid);
        if (options->root)
            process->query = g_strdup_printf("?process=%016" G_GINT64_MODIFIER "x", stored->id);
        if (options->only_lists || (options->only && options->only != stored))
            process->link = g_strconcat(options->root, "report", process->query, NULL);
    }
}

static int by_merit(gconstpointer left, gconstpointer right)
{
    const struct hs_listed *first = *(void *const *)left, *second = *(void *const *)right;
    if (first->merit != second->merit)
        return first->merit < second->merit ? 1 : -1;
    double one = first->judged->stored->size, other = second->judged->stored->size;
    return (one < other) - (one > other);
}

static void choose_processes(struct hs_listing *listing)
{
    const struct hs_verdict *verdict = listing->verdict;
    const struct hs_findings lists[] = {verdict->leaks, verdict->unexplained, verdict->others};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
        for (uint32_t i = 0; i < lists[list].count; i++)
            listing->all[lists[list].items[i].process].merit = NAMED_BY_A_FINDING;
    for (struct hs_listed *process = listing->all; process < listing->all + verdict->process_count; process++) {
        const struct hs_judged_process *judged = process->judged;
        enum merit own = judged->stored == verdict->principal      ? PRINCIPAL
                         : judged->answer <= HS_ANSWER_UNEXPLAINED ? ALARMING
                         : hs_listed_ended_badly(process)          ? ENDED_BADLY
                                                                   : ORDINARY;
        process->merit = MAX(process->merit, own);
        if (!listing->options->only || listing->options->only == judged->stored)
            g_ptr_array_add(listing->shown, process);
    }
    g_ptr_array_sort(listing->shown, by_merit);
    g_ptr_array_set_size(listing->shown, (gint)MIN(listing->shown->len, MOST_PROCESSES));
}

/* What a process leaves of its share goes to those after it. Each gets one flame graph for as long as rows are left. */
static void read_view(struct hs_listing *listing, enum hs_view view, const struct hs_filter *filter, size_t rows)
{
    guint count = listing->shown->len;
    bool has_details = !listing->options->only_lists;
    guint moments = (guint)MIN(SERVICE_MOMENTS, hs_service_profiles_in(listing->verdict->service, SERVICE_FILE_BYTES));
    for (guint i = 0; i < count; i++) {
        struct hs_listed *process = listing->shown->pdata[i];
        if (!process->judged->stored->files[view]->len)
            continue;
        guint share = CLAMP(moments / count, FEWEST_MOMENTS, has_details ? MOST_MOMENTS : LISTED_MOMENTS);
        struct hs_playback_request request = {
            .verdict = listing->verdict,
            .process = process->judged->stored,
            .filter = filter,
            .most_moments = i == 0 && has_details ? MOST_MOMENTS : share,
            .graph = has_details ? &listing->graphs[view] : NULL,
            .rows = rows / (i == 0 ? MIN(count, PARTS_FOR_FIRST) : count - i),
            .least_graphs = i == 0 ? FEWEST_MOMENTS : rows > 0,
        };
        process->views[view] = hs_playback_read(&request);
        rows -= MIN(rows, process->views[view]->rows);
    }
    if (listing->graphs[view])
        hs_graph_finish(listing->graphs[view]);
}

struct hs_listing *hs_listing_read(const struct hs_verdict *verdict, const struct hs_report_options *options,
                                   size_t rows)
{
    struct hs_listing *listing = g_new(struct hs_listing, 1);
    *listing = (struct hs_listing){verdict, options, g_new0(struct hs_listed, verdict->process_count),
                                   .shown = g_ptr_array_new()};
    name_processes(listing);
    choose_processes(listing);
    for (guint i = 0; i < listing->shown->len; i++) {
        struct hs_listed *process = listing->shown->pdata[i];
        process->failure = hs_failure_of_process(process->judged->stored);
    }
    struct hs_filter filter = options->filter ? *options->filter : (struct hs_filter){0};
    read_view(listing, hs_filter_wants_mappings(&filter) ? HS_VIEW_MAPPINGS : HS_VIEW_HEAPS, &filter, rows);
    if (!filter.heap) {
        filter.heap = "mmap";
        read_view(listing, HS_VIEW_MAPPINGS, &filter, rows / PARTS_FOR_MAPPINGS);
    }
    return listing;
}

void hs_listing_free(struct hs_listing *listing)
{
    for (struct hs_listed *process = listing->all; process < listing->all + listing->verdict->process_count;
         process++) {
        g_free(process->key);
        g_free(process->query);
        g_free(process->link);
        hs_failure_free(process->failure);
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
            hs_playback_free(process->views[view]);
    }
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        hs_graph_free(listing->graphs[view]);
    g_ptr_array_unref(listing->shown);
    g_free(listing->all);
    g_free(listing);
}

const struct hs_playback *hs_listed_view(const struct hs_listed *process)
{
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        if (process->views[view] && process->views[view]->summary)
            return process->views[view];
    return NULL;
}

static json_t *summary_of(const struct hs_listed *process, enum hs_view view)
{
    return process->views[view] ? process->views[view]->summary : NULL;
}

static json_t *process_as_json(const struct hs_listed *process, double origin)
{
    const struct hs_stored_process *stored = process->judged->stored;
    g_autofree char *label = g_strdup_printf("%s %d", stored->name, stored->pid);
    return json_pack("{ss so ss sf sb sb s{sO* sO*}}", "key", process->key, "label", hs_markup_string(label), "verdict",
                     hs_answer_name(process->judged->answer), "began", stored->started - origin, "isRunning",
                     stored->is_running, "endedBadly", hs_listed_ended_badly(process), "recordings", "heaps",
                     summary_of(process, HS_VIEW_HEAPS), "mappings", summary_of(process, HS_VIEW_MAPPINGS));
}

json_t *hs_listing_as_json(const struct hs_listing *listing)
{
    const struct hs_verdict *verdict = listing->verdict;
    const struct hs_scope *scope = listing->options->scope;
    double origin = MAX(hs_service_start(verdict->service), scope ? scope->since : 0);
    json_t *processes = json_array();
    for (guint i = 0; i < listing->shown->len; i++)
        if (hs_listed_view(listing->shown->pdata[i]))
            json_array_append_new(processes, process_as_json(listing->shown->pdata[i], origin));
    bool maps = verdict->leaks.count && strcmp(verdict->leaks.items->heap, "mmap") == 0;
    const char *view = maps ? "mappings" : verdict->answer == HS_ANSWER_UNEXPLAINED ? "rss" : "heaps";
    return json_pack("{so sf ss}", "processes", processes, "origin", origin, "usualView", view);
}
