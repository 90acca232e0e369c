#include "exporter/render/playback.h"

#include <string.h>
#include <sys/stat.h>

#include "exporter/analysis/failure.h"
#include "exporter/base/text.h"
#include "exporter/profile/totals.h"
#include "exporter/render/churn.h"
#include "exporter/render/markup.h"
#include "exporter/render/moment.h"
#include "exporter/store/source.h"

enum { FEWEST_MOMENTS = 12, MOST_FILE_BYTES = 8 << 20, FEWEST_THINNED = 6, MOMENTS_FOR_EACH_SURVEYED = 4 };
enum { MOST_SURVEYED = 40, SAMPLES_FOR_EACH_ROW = 8 };

struct waiting {
    const struct hs_history_file *file;
    struct hs_profile *profile;
};

struct reader {
    const struct hs_playback_request *request;
    struct hs_playback *playback;
    const char *usual_path; /* of the profile that other commands take from the folder */
    GHashTable *graphed;    /* the paths of those that get a flame graph */
    const struct hs_bands *bands;
    json_t *moments;
    GSList *waiting; /* of struct waiting, the earliest first */
};

static const struct hs_history_file *file_at(const GArray *files, guint index)
{
    return &g_array_index(files, struct hs_history_file, index);
}

static guint affordable_moments(const GArray *files)
{
    off_t largest = 1;
    for (guint i = 0; i < files->len; i += 1 + (files->len - 1 - i) / 4) {
        struct stat status;
        if (stat(file_at(files, i)->path, &status) == 0)
            largest = MAX(largest, status.st_size);
    }
    return (guint)MAX(MOST_FILE_BYTES / largest, FEWEST_MOMENTS);
}

/* Where that one is damaged, or the process has no end yet, it is the newest that can be read. */
static struct hs_profile *load_usual(const struct hs_playback_request *request, const GArray *files, const char **path)
{
    g_autofree char *chosen = NULL;
    if (request->process->has_ended)
        hs_profile_free(
            hs_source_read_process(request->process->folder, hs_filter_wants_mappings(request->filter), &chosen, NULL));
    enum { CHOSEN, NO_PEAK, ANY };
    for (int wanted = CHOSEN; wanted <= ANY; wanted++) {
        for (guint i = files->len; i-- > 0;) {
            const struct hs_history_file *file = file_at(files, i);
            bool fits =
                wanted == CHOSEN ? g_strcmp0(file->path, chosen) == 0 : wanted == ANY || file->reason != HS_REASON_PEAK;
            struct hs_profile *profile = fits ? hs_history_load(file, NULL) : NULL;
            *path = file->path;
            if (profile)
                return profile;
        }
    }
    return NULL;
}

/* The samples of one stack are neighbours. They share a row if they were born and freed between the same moments. */
static size_t estimate_rows(const struct hs_profile *profile)
{
    size_t rows = 1 + profile->sample_count / SAMPLES_FOR_EACH_ROW;
    for (uint32_t i = 1; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i], *last = row - 1;
        rows += row->depth != last->depth || !row->id != !last->id ||
                (row->depth && memcmp(row->stack, last->stack, row->depth * sizeof *row->stack) != 0);
    }
    return rows;
}

static void choose_graphed(struct reader *reader, const GArray *files, size_t rows_each)
{
    const struct hs_playback_request *request = reader->request;
    guint count = (guint)MAX(MIN(request->rows / rows_each, files->len), request->least_graphs);
    g_autoptr(GArray) spread = hs_history_thin(files, MAX(count, FEWEST_THINNED));
    if (count > 0)
        g_hash_table_add(reader->graphed, (gpointer)reader->usual_path);
    for (guint i = 0; i < spread->len; i++)
        if (count >= spread->len || g_hash_table_size(reader->graphed) < count)
            g_hash_table_add(reader->graphed, file_at(spread, i)->path);
    reader->playback->rows = g_hash_table_size(reader->graphed) * rows_each;
    if (*request->graph)
        hs_graph_next_process(*request->graph);
}

/* NULL for an ordinary moment. */
static char *mark_of(const struct hs_stored_process *process, const struct hs_history_file *file,
                     const struct hs_profile *profile)
{
    g_autoptr(hs_failure) failure = file->reason == HS_REASON_FAILURE ? hs_failure_of_profile(profile) : NULL;
    if (failure)
        return hs_describe_failure(failure);
    if (file->reason == HS_REASON_FINAL)
        return hs_end_label(&process->end);
    return g_strdup(file->reason == HS_REASON_PEAK ? "peak" : file->bytes ? "now" : NULL);
}

static void add_graph(struct reader *reader, json_t *moment, const struct hs_profile *profile)
{
    struct hs_graph **graph = reader->request->graph;
    *graph = *graph ?: hs_graph_new(profile);
    json_object_set_new(moment, "index", json_integer((*graph)->moment_count));
    hs_graph_add_moment(*graph, profile);
}

/* Frees `profile`. */
static void add_moment(struct reader *reader, const struct hs_history_file *file, struct hs_profile *profile)
{
    const struct hs_playback_request *request = reader->request;
    g_autofree char *mark = mark_of(request->process, file, profile);
    bool is_usual = file->path == reader->usual_path, is_graphed = g_hash_table_contains(reader->graphed, file->path);
    bool details = request->graph && (is_graphed || is_usual || mark);
    /* If it freed its heap on the way out, the last reading of RSS is from before that. */
    json_t *rss = file->reason == HS_REASON_FINAL && !is_usual ? json_null() : hs_moment_residency(profile, details);
    hs_profile_filter(profile, request->filter);
    json_t *moment = hs_moment_summary(profile, reader->bands, details);
    json_object_update_new(moment, json_pack("{ss sI so so* sb}", "reason", hs_reason_name(file->reason), "sequence",
                                             (json_int_t)file->sequence, "rss", rss, "mark",
                                             mark ? hs_markup_string(mark) : NULL, "isUsual", is_usual));
    json_array_append_new(reader->moments, moment);
    if (is_graphed)
        add_graph(reader, moment, profile);
    if (is_usual) {
        reader->playback->live = hs_profile_live_bytes(profile);
        reader->playback->rss = json_integer_value(json_object_get(rss, "total"));
    }
    if (is_usual && is_graphed)
        hs_section_churn(reader->playback->churn, profile, reader->bands);
    hs_profile_free(profile);
}

static int64_t elapsed(const struct hs_profile *profile)
{
    return hs_profile_fact_number(profile, "elapsed", 0);
}

static int compare_waiting(gconstpointer left, gconstpointer right)
{
    const struct waiting *first = left, *second = right;
    return (elapsed(first->profile) > elapsed(second->profile)) - (elapsed(first->profile) < elapsed(second->profile));
}

static void add_waiting(struct reader *reader, int64_t until)
{
    while (reader->waiting && elapsed(((struct waiting *)reader->waiting->data)->profile) <= until) {
        g_autofree struct waiting *next = reader->waiting->data;
        reader->waiting = g_slist_delete_link(reader->waiting, reader->waiting);
        add_moment(reader, next->file, next->profile);
    }
}

/* Moments enter the graph in order of time, so that a sample's moments are one run. */
static void read_file(struct reader *reader, const struct hs_history_file *file)
{
    g_autoptr(GError) fault = NULL;
    struct hs_profile *profile = hs_history_load(file, &fault);
    if (!profile) {
        if (g_file_test(file->path, G_FILE_TEST_EXISTS)) /* or else a collector has thinned it away */
            g_ptr_array_add(reader->playback->faults, g_strdup(fault->message));
    } else if (hs_reason_looks_back(file->reason)) {
        struct waiting waiting = {file, profile};
        reader->waiting = g_slist_insert_sorted(reader->waiting, g_memdup2(&waiting, sizeof waiting), compare_waiting);
    } else {
        add_waiting(reader, file->reason == HS_REASON_FINAL ? INT64_MAX : elapsed(profile));
        add_moment(reader, file, profile);
    }
}

/* Profiles of an earlier moment are read first, and wait for their turn. The sort is stable. */
static int compare_files(gconstpointer left, gconstpointer right)
{
    const struct hs_history_file *first = left, *second = right;
    return hs_reason_looks_back(second->reason) - hs_reason_looks_back(first->reason);
}

static struct hs_bands *choose_bands(const struct hs_playback_request *request, const GArray *files)
{
    guint count = CLAMP(request->most_moments / MOMENTS_FOR_EACH_SURVEYED, FEWEST_THINNED, MOST_SURVEYED);
    g_autoptr(GArray) surveyed = request->graph ? hs_history_thin(files, count) : hs_history_new();
    /* In a large service, the peak and the last profile must do. */
    for (guint i = surveyed->len; request->most_moments < FEWEST_MOMENTS && i-- > 1;)
        if (file_at(surveyed, i - 1)->reason != HS_REASON_PEAK)
            g_array_remove_index(surveyed, i - 1);
    return hs_bands_choose(request->verdict, request->process, surveyed, request->filter);
}

struct hs_playback *hs_playback_read(const struct hs_playback_request *request)
{
    struct hs_playback *playback = g_new(struct hs_playback, 1);
    *playback = (struct hs_playback){.churn = g_string_new(NULL), .faults = g_ptr_array_new_with_free_func(g_free)};
    const GArray *all =
        request->process->files[hs_filter_wants_mappings(request->filter) ? HS_VIEW_MAPPINGS : HS_VIEW_HEAPS];
    g_autoptr(GArray) files = hs_history_thin(all, MIN(request->most_moments, affordable_moments(all)));
    g_autoptr(GHashTable) graphed = g_hash_table_new(NULL, NULL);
    g_autoptr(hs_bands) bands = choose_bands(request, files);
    json_auto_t *moments = json_array();
    struct reader reader = {request, playback, .graphed = graphed, .bands = bands, .moments = moments};

    struct hs_profile *usual = load_usual(request, files, &reader.usual_path);
    json_int_t limit = usual ? hs_profile_fact_number(usual, "memory_limit", 0) : 0;
    if (usual && request->graph)
        choose_graphed(&reader, files, estimate_rows(usual));
    hs_profile_free(usual);

    g_array_sort(files, compare_files);
    for (guint i = 0; i < files->len; i++) {
        read_file(&reader, file_at(files, i));
        hs_progress("reading profiles", i + 1, files->len);
    }
    add_waiting(&reader, INT64_MAX);
    if (json_array_size(moments))
        playback->summary = json_pack("{sO so si sI}", "moments", moments, "sites", hs_bands_as_json(bands),
                                      "profileCount", (int)all->len, "memoryLimit", limit);
    return playback;
}

void hs_playback_free(struct hs_playback *playback)
{
    if (!playback)
        return;
    json_decref(playback->summary);
    g_string_free(playback->churn, true);
    g_ptr_array_unref(playback->faults);
    g_free(playback);
}
