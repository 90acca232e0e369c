#include "exporter/render/playback.h"

#include <string.h>
#include <sys/stat.h>

#include "exporter/render/moment.h"
#include "exporter/store/history.h"
#include "exporter/store/source.h"

enum { FEWEST_MOMENTS = 12, MOST_MOMENTS = 400, MOST_FILE_BYTES = 8 << 20 };

struct waiting {
    const struct hs_history_file *file;
    struct hs_profile *profile;
};

struct reader {
    struct hs_playback *recording;
    const struct hs_filter *filter;
    const char *usual_path; /* of the profile that other commands take from the folder */
    struct hs_bands bands;
    json_t *moments;
    GSList *waiting; /* of struct waiting, the earliest first */
};

static guint affordable_moments(const GArray *files)
{
    off_t largest = 1;
    for (guint i = 0; i < files->len; i += 1 + (files->len - 1 - i) / 4) {
        struct stat status;
        if (stat(g_array_index(files, struct hs_history_file, i).path, &status) == 0)
            largest = MAX(largest, status.st_size);
    }
    return (guint)CLAMP(MOST_FILE_BYTES / largest, FEWEST_MOMENTS, MOST_MOMENTS);
}

/* Profiles of an earlier moment are read first, and wait for their turn. The sort is stable. */
static int compare_files(gconstpointer left, gconstpointer right)
{
    const struct hs_history_file *first = left, *second = right;
    return hs_reason_looks_back(second->reason) - hs_reason_looks_back(first->reason);
}

static void add_moment(struct reader *reader, const struct hs_history_file *file, struct hs_profile *profile)
{
    struct hs_playback *recording = reader->recording;
    struct hs_coverage coverage = hs_coverage_of(profile);
    bool is_usual = g_strcmp0(file->path, reader->usual_path) == 0;
    hs_profile_filter(profile, reader->filter);
    json_t *moment = hs_moment_summary(profile, hs_reason_name(file->reason), &reader->bands);
    json_object_set_new(moment, "rss", hs_moment_residency(&coverage));
    json_object_set_new(moment, "index", json_integer((json_int_t)json_array_size(reader->moments)));
    json_object_set_new(moment, "key", json_sprintf("%" G_GUINT64_FORMAT, file->sequence));
    json_object_set_new(moment, "isUsual", json_boolean(is_usual));
    json_array_append_new(reader->moments, moment);

    if (!recording->graph)
        recording->graph = hs_graph_new(profile);
    hs_graph_add_moment(recording->graph, profile);
    bool is_newest = !recording->last || file->reason != HS_REASON_PEAK;
    hs_profile_free(is_newest ? recording->last : profile);
    if (is_newest)
        recording->last = profile;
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
static void visit(void *context, const struct hs_history_file *file, struct hs_profile *profile)
{
    struct reader *reader = context;
    if (hs_reason_looks_back(file->reason)) {
        struct waiting waiting = {file, profile};
        reader->waiting = g_slist_insert_sorted(reader->waiting, g_memdup2(&waiting, sizeof waiting), compare_waiting);
    } else {
        add_waiting(reader, file->reason == HS_REASON_FINAL ? INT64_MAX : elapsed(profile));
        add_moment(reader, file, profile);
    }
}

struct hs_playback *hs_playback_read(const struct hs_verdict *verdict, const struct hs_filter *filter, GError **error)
{
    const char *folder = verdict->principal->folder;
    g_autoptr(GArray) all = hs_history_list(folder, hs_filter_wants_mappings(filter), error);
    if (!all)
        return NULL;
    g_autoptr(GArray) files = hs_history_thin(all, affordable_moments(all));
    g_autofree char *usual_path = NULL;
    hs_profile_free(hs_source_read_process(folder, hs_filter_wants_mappings(filter), &usual_path, NULL));

    g_autoptr(hs_playback) recording = g_new0(struct hs_playback, 1);
    struct reader reader = {.recording = recording,
                            .filter = filter,
                            .usual_path = usual_path,
                            .bands = hs_choose_bands(verdict, filter),
                            .moments = json_array()};
    recording->summary = json_pack("{so so si sI}", "moments", reader.moments, "sites", hs_bands_as_json(&reader.bands),
                                   "profileCount", (int)all->len, "memoryLimit", (json_int_t)verdict->memory_limit);
    g_array_sort(files, compare_files);
    if (!hs_history_read(files, NULL, false, visit, &reader, error))
        return NULL;
    add_waiting(&reader, INT64_MAX);
    hs_graph_finish(recording->graph);
    return g_steal_pointer(&recording);
}

void hs_playback_free(struct hs_playback *recording)
{
    if (!recording)
        return;
    hs_graph_free(recording->graph);
    json_decref(recording->summary);
    hs_profile_free(recording->last);
    g_free(recording);
}
