#include "exporter/store/service.h"

#include <string.h>
#include <sys/stat.h>

#include "exporter/base/text.h"
#include "exporter/formats/load.h"
#include "exporter/ledger/command.h"
#include "exporter/profile/totals.h"

/* A child is short-lived beside a process that lives this many times as long, unless that is a mere launcher: one that
 * holds under LAUNCHER_BYTES, and under LAUNCHER_SHARE of what the child does. */
#define SHORT_LIVED 10
#define LAUNCHER_BYTES 1e6
#define LAUNCHER_SHARE 0.01

static void free_process(gpointer data)
{
    struct hs_stored_process *process = data;
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        g_clear_pointer(&process->files[view], g_array_unref);
    g_free(process->folder);
    g_free(process->name);
    g_free(process->command);
    g_free(process);
}

static const struct hs_history_file *file_at(const GArray *files, guint index)
{
    return &g_array_index(files, struct hs_history_file, index);
}

/* The last readable profile before the index `end` that shows the moment of its writing. */
static struct hs_profile *load_before(const GArray *files, guint end)
{
    struct hs_profile *profile = NULL;
    while (!profile && end-- > 0) {
        const struct hs_history_file *file = file_at(files, end);
        if (!hs_reason_looks_back(file->reason) || end == 0)
            profile = file->bytes ? hs_history_load(file, NULL) : hs_load_file(file->path, NULL);
    }
    return profile;
}

static double seconds_of(const struct hs_profile *profile, const char *key)
{
    return (double)hs_profile_fact_number(profile, key, 0) / 1e9;
}

static double size_of(const struct hs_profile *profile)
{
    return profile ? (double)MAX(hs_profile_fact_number(profile, "peak", 0), hs_profile_live_bytes(profile)) : 0;
}

static void describe(struct hs_stored_process *process)
{
    const GArray *heaps = process->files[HS_VIEW_HEAPS], *mappings = process->files[HS_VIEW_MAPPINGS];
    g_autoptr(hs_profile) newest = load_before(heaps, heaps->len), mapped = load_before(mappings, mappings->len);
    if (!newest)
        newest = hs_profile_new(); /* whoever reads its history is told of the damage */
    process->name = g_strdup(hs_profile_fact(newest, "name") ?: "");
    process->command = hs_mask_command(hs_profile_fact(newest, "command") ?: "");
    process->id = g_ascii_strtoull(hs_profile_fact(newest, "process") ?: "", NULL, 16);
    process->pid = (int)hs_profile_fact_number(newest, "pid", 0);
    process->parent_pid = (int)hs_profile_fact_number(newest, "parent_pid", 0);
    process->started = seconds_of(newest, "started");
    process->until = process->started + seconds_of(newest, "elapsed");
    process->has_ended = hs_profile_reason(newest) == HS_REASON_FINAL;
    if (process->has_ended)
        process->end = hs_end_of_profile(newest);
    process->size = MAX(size_of(newest), size_of(mapped));
}

/* A file's own date does not survive copying, so this searches by the times in the profiles. */
static void drop_before(GArray *files, double elapsed)
{
    guint low = 0, high = files->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        g_autoptr(hs_profile) profile = load_before(files, middle + 1);
        if (!profile || seconds_of(profile, "elapsed") < elapsed)
            low = middle + 1;
        else
            high = middle;
    }
    g_array_remove_range(files, 0, low);
}

static GArray *list_files(const char *folder, enum hs_view view)
{
    GArray *files = hs_history_list(folder, view == HS_VIEW_MAPPINGS, NULL);
    return files ?: hs_history_new();
}

/* The process may have ended since. */
static void add_present(struct hs_stored_process *process, const struct hs_present *present)
{
    const GArray *heaps = process->files[HS_VIEW_HEAPS];
    process->is_running = !heaps->len || file_at(heaps, heaps->len - 1)->reason != HS_REASON_FINAL;
    for (enum hs_view view = 0; process->is_running && view < HS_VIEW_COUNT; view++) {
        GArray *files = process->files[view];
        struct hs_history_file file = {.sequence = files->len ? file_at(files, files->len - 1)->sequence + 1 : 1,
                                       .reason = HS_REASON_REQUEST,
                                       .bytes = present->profiles[view]};
        if (file.bytes) {
            file.path = g_build_filename(process->folder, "now", NULL);
            g_array_append_val(files, file);
        }
    }
}

/* Takes over `heaps`. `present` may be NULL. Gives whether the folder is a process's, in the scope or not. */
static bool add_process(GPtrArray *processes, const char *folder, GArray *heaps, const struct hs_present *present,
                        const struct hs_scope *scope)
{
    struct hs_stored_process *process = g_new0(struct hs_stored_process, 1);
    process->folder = g_strdup(folder);
    process->files[HS_VIEW_HEAPS] = heaps;
    process->files[HS_VIEW_MAPPINGS] = heaps->len ? list_files(folder, HS_VIEW_MAPPINGS) : hs_history_new();
    struct stat status;
    if (heaps->len && stat(file_at(heaps, heaps->len - 1)->path, &status) == 0)
        process->file_bytes = (double)status.st_size;
    if (present)
        add_present(process, present);
    bool is_process = heaps->len > 0;
    if (is_process)
        describe(process);
    if (!is_process || (scope->pid && scope->pid != process->pid) || process->until < scope->since) {
        free_process(process);
        return is_process;
    }
    for (enum hs_view view = 0; scope->since > process->started && view < HS_VIEW_COUNT; view++)
        drop_before(process->files[view], scope->since - process->started);
    g_ptr_array_add(processes, process);
    return true;
}

static int by_start(gconstpointer left, gconstpointer right)
{
    const struct hs_stored_process *first = *(void *const *)left, *second = *(void *const *)right;
    int order = (first->started > second->started) - (first->started < second->started);
    return order ? order : strcmp(first->folder, second->folder);
}

/* Gives whether there are any, in the scope or not. */
static bool add_processes(GPtrArray *processes, const char *out, const struct hs_scope *scope)
{
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GDir) entries = g_dir_open(out, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        g_hash_table_insert(folders, g_build_filename(out, name, NULL), NULL);
    for (guint i = 0; scope->present && i < scope->present->len; i++) {
        struct hs_present *present = &g_array_index(scope->present, struct hs_present, i);
        g_hash_table_insert(folders, g_strdup(present->folder), present);
    }
    bool any = false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, folders);
    for (gpointer folder, present; g_hash_table_iter_next(&iterator, &folder, &present);)
        any |= add_process(processes, folder, list_files(folder, HS_VIEW_HEAPS), present, scope);
    return any;
}

GPtrArray *hs_service_read(const char *folder, const struct hs_scope *scope, GError **error)
{
    scope = scope ? scope : &(const struct hs_scope){0};
    GArray *files = scope->present ? hs_history_new() : hs_history_list(folder, false, error);
    if (!files)
        return NULL;
    g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func(free_process);
    bool any = add_process(processes, folder, files, NULL, scope) || add_processes(processes, folder, scope);
    g_ptr_array_sort(processes, by_start);
    if (processes->len)
        return g_steal_pointer(&processes);
    if (!any)
        (void)hs_fail(error, "%s: holds no profiles; `heapsip run --out %s -- COMMAND` records some", folder, folder);
    else if (scope->pid)
        (void)hs_fail(error, "%s: holds no profiles of process %d%s", folder, scope->pid,
                      scope->since > 0 ? " since that time" : "");
    else
        (void)hs_fail(error, "%s: holds no profiles since that time", folder);
    return NULL;
}

double hs_service_start(const GPtrArray *processes)
{
    for (guint i = 0; i < processes->len; i++)
        if (((const struct hs_stored_process *)processes->pdata[i])->started > 0)
            return ((const struct hs_stored_process *)processes->pdata[i])->started;
    return 0;
}

double hs_service_profiles_in(const GPtrArray *processes, double bytes)
{
    double sum = 1;
    for (guint i = 0; i < processes->len; i++)
        sum += ((const struct hs_stored_process *)processes->pdata[i])->file_bytes;
    return bytes / sum * processes->len;
}

static bool is_short_lived(const struct hs_stored_process *child, const GPtrArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        const struct hs_stored_process *other = processes->pdata[i];
        bool ran_beside = other->started <= child->started && (!other->has_ended || other->until >= child->started);
        if (ran_beside && hs_process_life(other) > SHORT_LIVED * hs_process_life(child) &&
            other->size >= MIN(LAUNCHER_BYTES, LAUNCHER_SHARE * child->size))
            return true;
    }
    return false;
}

const struct hs_stored_process *hs_service_principal(const GPtrArray *processes)
{
    const struct hs_stored_process *largest = NULL;
    for (guint i = 0; i < processes->len; i++) {
        const struct hs_stored_process *process = processes->pdata[i];
        if ((!largest || process->size >= largest->size) && !is_short_lived(process, processes))
            largest = process;
    }
    return largest ? largest : processes->pdata[0];
}

char *hs_history_folder(const char *folder, GError **error)
{
    g_autoptr(GPtrArray) processes = hs_service_read(folder, NULL, error);
    if (!processes)
        return NULL;
    const char *chosen = hs_service_principal(processes)->folder;
    if (processes->len > 1)
        hs_say("using %s, the largest of %u processes", chosen, processes->len);
    else if (strcmp(chosen, folder) != 0)
        hs_say("using %s, the only process there", chosen);
    return g_strdup(chosen);
}
