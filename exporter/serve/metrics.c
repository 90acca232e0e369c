#include "exporter/serve/metrics.h"

#include <string.h>

#include "exporter/analysis/verdict/wording.h"
#include "exporter/proc/confined.h"
#include "exporter/profile/merge.h"

enum {
    MOST_LABELLED_PROCESSES = 50,
    MOST_LABEL_CHARACTERS = 64,
    /* A verdict reads many profiles. Verdicts get one part in so many of all time. */
    VERDICT_TIME_DIVISOR = 20,
};

enum metric {
    LIVE_BYTES,
    ALLOCATED_BYTES,
    RSS,
    MEMORY_LIMIT,
    LEAK_RATE,
    UNEXPLAINED_RATE,
    VERDICT,
    SAMPLES,
    LOST_SAMPLES,
    INTERVAL,
    PROCESSES,
    PROFILES_WRITTEN,
    FAILED_WRITES,
    PUSHES,
    FAILED_PUSHES,
    DROPPED_PUSHES,
    QUEUED_PUSHES,
    METRIC_COUNT,
};

/* A name that ends in _total is a counter. */
static const struct {
    const char *name, *help;
    bool takes_largest; /* where several processes share a series; otherwise they add up */
} metric_table[METRIC_COUNT] = {
    [LIVE_BYTES] = {"live_bytes", "Estimated bytes in use.", false},
    [ALLOCATED_BYTES] = {"allocated_bytes_total", "Estimated bytes allocated since the process began.", false},
    [RSS] = {"rss_bytes", "Resident memory of the process.", false},
    [MEMORY_LIMIT] = {"memory_limit_bytes", "Memory limit of the cgroup of the process.", true},
    [LEAK_RATE] = {"leak_bytes_per_second", "Growth of the stacks that the verdict calls leaks.", false},
    [UNEXPLAINED_RATE] = {"unexplained_bytes_per_second", "Growth that no sampled site accounts for.", false},
    [VERDICT] = {"verdict", "1 for the verdict on the whole service, and 0 for the others.", false},
    [SAMPLES] = {"samples_total", "Samples taken.", false},
    [LOST_SAMPLES] = {"lost_samples_total", "Samples that the ledger had no room for.", false},
    [INTERVAL] = {"sample_interval_bytes", "Mean bytes between samples now.", true},
    [PROCESSES] = {"processes", "Live processes that this collector serves.", false},
    [PROFILES_WRITTEN] = {"profiles_written_total", "Profiles written to disk.", false},
    [FAILED_WRITES] = {"failed_writes_total", "Profiles that could not be written.", false},
    [PUSHES] = {"pushes_total", "Profiles that the server accepted.", false},
    [FAILED_PUSHES] = {"failed_pushes_total", "Attempts to push that failed.", false},
    [DROPPED_PUSHES] = {"dropped_pushes_total", "Profiles that were given up.", false},
    [QUEUED_PUSHES] = {"queued_pushes", "Profiles that wait to be pushed.", false},
};

/* What the metrics take from a verdict. The child that judges hands it over as bytes. */
struct judgement {
    enum hs_answer answer;
    uint32_t count;
    struct rates {
        guint folder; /* the hash of its name */
        double leak, unexplained;
    } processes[];
};

struct hs_metrics {
    struct hs_census *census;
    GBytes *judgement; /* the last, or NULL */
    uint64_t profiles_judged;
    gint64 good_until;
};

/* For each metric: its labels as they are printed -> double. */
struct page {
    GTree *series[METRIC_COUNT];
};

struct hs_metrics *hs_metrics_new(struct hs_census *census)
{
    return g_memdup2(&(struct hs_metrics){.census = census}, sizeof(struct hs_metrics));
}

void hs_metrics_free(struct hs_metrics *metrics)
{
    g_clear_pointer(&metrics->judgement, g_bytes_unref);
    g_free(metrics);
}

static guint hash_folder(const char *folder)
{
    g_autofree char *name = g_path_get_basename(folder);
    return g_str_hash(name);
}

static GBytes *judge(void *out, GError **error)
{
    g_autoptr(hs_verdict) verdict = hs_verdict_of_folder(out, NULL, NULL, true, error);
    if (!verdict)
        return NULL;
    size_t size = sizeof(struct judgement) + verdict->process_count * sizeof(struct rates);
    struct judgement *judgement = g_malloc0(size);
    judgement->answer = verdict->answer;
    judgement->count = verdict->process_count;
    for (uint32_t i = 0; i < verdict->process_count; i++) {
        const struct hs_judged_process *process = &verdict->processes[i];
        judgement->processes[i] =
            (struct rates){hash_folder(process->stored->folder), process->leak_rate, process->unexplained_rate};
    }
    return g_bytes_new_take(judgement, size);
}

static void refresh_judgement(struct hs_metrics *metrics, uint64_t profiles_written)
{
    gint64 began = g_get_monotonic_time();
    if (began < metrics->good_until || profiles_written == metrics->profiles_judged)
        return;
    GBytes *judgement = hs_call_confined(judge, (char *)hs_census_out(metrics->census), NULL);
    if (judgement) {
        g_clear_pointer(&metrics->judgement, g_bytes_unref);
        metrics->judgement = judgement;
        metrics->profiles_judged = profiles_written;
    }
    metrics->good_until = began + (g_get_monotonic_time() - began) * VERDICT_TIME_DIVISOR;
}

static const struct judgement *last_judgement(const struct hs_metrics *metrics)
{
    static const struct judgement none = {.answer = HS_ANSWER_TOO_SHORT};
    return metrics->judgement ? g_bytes_get_data(metrics->judgement, NULL) : &none;
}

static struct rates rates_of(const struct judgement *judgement, const char *folder)
{
    guint hash = hash_folder(folder);
    for (uint32_t i = 0; i < judgement->count; i++)
        if (judgement->processes[i].folder == hash)
            return judgement->processes[i];
    return (struct rates){0};
}

static void add(struct page *page, enum metric metric, const char *labels, double value)
{
    double *total = g_tree_lookup(page->series[metric], labels);
    if (!total)
        g_tree_insert(page->series[metric], g_strdup(labels), g_memdup2(&value, sizeof value));
    else
        *total = metric_table[metric].takes_largest ? MAX(*total, value) : *total + value;
}

static char *label_value(const char *text)
{
    return g_strcanon(g_strndup(text, MOST_LABEL_CHARACTERS), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.:-", '_');
}

static void add_heap(struct page *page, const char *labels, const char *heap, const int64_t *values)
{
    g_autofree char *name = label_value(heap);
    g_autofree char *heap_labels = g_strdup_printf("%s,heap=\"%s\"", labels, name);
    add(page, LIVE_BYTES, heap_labels, (double)values[HS_INUSE_SPACE]);
    add(page, ALLOCATED_BYTES, heap_labels, (double)values[HS_ALLOC_SPACE]);
}

static void add_heaps(struct page *page, const char *labels, const struct hs_profile *profile)
{
    g_autoptr(GHashTable) totals = g_hash_table_new_full(NULL, NULL, NULL, g_free); /* heap -> a value of each type */
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i];
        if (!g_hash_table_contains(totals, row->heap))
            g_hash_table_insert(totals, (gpointer)row->heap, g_new0(int64_t, HS_HEAP_TYPE_COUNT));
        int64_t *values = g_hash_table_lookup(totals, row->heap);
        for (uint32_t type = 0; type < HS_HEAP_TYPE_COUNT; type++)
            values[type] = hs_add(values[type], row->values[type]);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, totals);
    for (gpointer heap, values; g_hash_table_iter_next(&iterator, &heap, &values);)
        add_heap(page, labels, heap, values);
}

static void add_fact(struct page *page, enum metric metric, const char *labels, const struct hs_profile *profile,
                     const char *key)
{
    if (hs_profile_fact(profile, key))
        add(page, metric, labels, (double)hs_profile_fact_number(profile, key, 0));
}

static void add_process(struct page *page, struct hs_metrics *metrics, const struct hs_live_process *process,
                        bool labelled)
{
    g_autoptr(hs_profile) heaps = hs_census_snapshot(metrics->census, process->id, false);
    if (!heaps)
        return;
    g_autoptr(hs_profile) mappings = hs_census_snapshot(metrics->census, process->id, true);
    g_autofree char *program = label_value(process->name);
    g_autofree char *labels = labelled ? g_strdup_printf("program=\"%s\",pid=\"%d\"", program, process->pid)
                                       : g_strdup("program=\"other\",pid=\"other\"");
    add_heap(page, labels, "malloc", (const int64_t[HS_HEAP_TYPE_COUNT]){0}); /* also before the first sample */
    add_heaps(page, labels, heaps);
    if (mappings)
        add_heaps(page, labels, mappings);
    add_fact(page, RSS, labels, heaps, "rss");
    add_fact(page, MEMORY_LIMIT, labels, heaps, "memory_limit");
    struct rates rates = rates_of(last_judgement(metrics), process->folder);
    add(page, LEAK_RATE, labels, rates.leak);
    add(page, UNEXPLAINED_RATE, labels, rates.unexplained);
    add(page, SAMPLES, labels, (double)process->samples);
    add(page, LOST_SAMPLES, labels, (double)hs_profile_fact_number(heaps, "lost_samples", 0));
    add(page, INTERVAL, labels, (double)process->interval);
}

static void add_counts(struct page *page, const struct hs_collector_counts *counts)
{
    add(page, PROFILES_WRITTEN, "", (double)counts->profiles_written);
    add(page, FAILED_WRITES, "", (double)counts->failed_writes);
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++) {
        g_autofree char *label = g_strdup_printf("server=\"%s\"", hs_servers[kind].id);
        add(page, PUSHES, label, (double)counts->pushes[kind].accepted);
        add(page, FAILED_PUSHES, label, (double)counts->pushes[kind].failed_attempts);
        add(page, DROPPED_PUSHES, label, (double)counts->pushes[kind].dropped);
        add(page, QUEUED_PUSHES, label, (double)counts->pushes[kind].queued);
    }
}

static void print_metric(GString *text, enum metric metric, GTree *series)
{
    const char *name = metric_table[metric].name;
    g_string_append_printf(text, "# HELP heapsip_%s %s\n# TYPE heapsip_%s %s\n", name, metric_table[metric].help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
    for (GTreeNode *node = g_tree_node_first(series); node; node = g_tree_node_next(node)) {
        const char *labels = g_tree_node_key(node);
        g_string_append_printf(text, *labels ? "heapsip_%s{%s} %.0f\n" : "heapsip_%s%s %.0f\n", name, labels,
                               *(double *)g_tree_node_value(node));
    }
}

static gint compare_labels(gconstpointer left, gconstpointer right, G_GNUC_UNUSED gpointer context)
{
    return strcmp(left, right);
}

GString *hs_metrics_page(struct hs_metrics *metrics, const struct hs_collector_counts *counts)
{
    struct page page;
    for (size_t metric = 0; metric < METRIC_COUNT; metric++)
        page.series[metric] = g_tree_new_full(compare_labels, NULL, g_free, g_free);
    g_autoptr(GArray) processes = hs_census_list(metrics->census);
    refresh_judgement(metrics, counts->profiles_written);
    for (enum hs_answer answer = 0; answer < HS_ANSWER_COUNT; answer++) {
        g_autofree char *label = g_strdup_printf("verdict=\"%s\"", hs_answer_name(answer));
        add(&page, VERDICT, label, answer == last_judgement(metrics)->answer);
    }
    for (guint i = 0; i < processes->len; i++)
        add_process(&page, metrics, &g_array_index(processes, struct hs_live_process, i), i < MOST_LABELLED_PROCESSES);
    add(&page, PROCESSES, "", processes->len);
    add_counts(&page, counts);

    GString *text = g_string_new(NULL);
    for (size_t metric = 0; metric < METRIC_COUNT; metric++) {
        print_metric(text, metric, page.series[metric]);
        g_tree_unref(page.series[metric]);
    }
    return text;
}
