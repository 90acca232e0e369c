#include "exporter/store/service.h"

#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/load.h"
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
    while (!profile && end-- > 0)
        if (!hs_reason_looks_back(file_at(files, end)->reason) || end == 0)
            profile = hs_load_file(file_at(files, end)->path, NULL);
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

static char *text_of(const struct hs_profile *profile, const char *key)
{
    return g_strdup(hs_profile_fact(profile, key) ? hs_profile_fact(profile, key) : "");
}

static void describe(struct hs_stored_process *process)
{
    const GArray *heaps = process->files[HS_VIEW_HEAPS], *mappings = process->files[HS_VIEW_MAPPINGS];
    g_autoptr(hs_profile) newest = load_before(heaps, heaps->len), mapped = load_before(mappings, mappings->len);
    if (!newest)
        newest = hs_profile_new(); /* whoever reads its history is told of the damage */
    process->name = text_of(newest, "name");
    process->command = text_of(newest, "command");
    process->pid = (int)hs_profile_fact_number(newest, "pid", 0);
    process->parent_pid = (int)hs_profile_fact_number(newest, "parent_pid", 0);
    process->started = seconds_of(newest, "started");
    process->until = process->started + seconds_of(newest, "elapsed");
    process->has_ended = hs_profile_reason(newest) == HS_REASON_FINAL;
    process->was_oom_killed = hs_profile_fact_number(newest, "oom_kills", 0) > 0;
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

/* Takes over `heaps`. Gives whether the folder is a process's, in the scope or not. */
static bool add_process(GPtrArray *processes, const char *folder, GArray *heaps, const struct hs_scope *scope)
{
    struct hs_stored_process *process = g_new0(struct hs_stored_process, 1);
    process->folder = g_strdup(folder);
    process->files[HS_VIEW_HEAPS] = heaps;
    process->files[HS_VIEW_MAPPINGS] = heaps && heaps->len ? hs_history_list(folder, true, NULL) : NULL;
    bool is_process = heaps && heaps->len;
    if (is_process) {
        if (!process->files[HS_VIEW_MAPPINGS])
            process->files[HS_VIEW_MAPPINGS] = g_array_new(false, false, sizeof(struct hs_history_file));
        describe(process);
    }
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

GPtrArray *hs_service_read(const char *folder, const struct hs_scope *scope, GError **error)
{
    scope = scope ? scope : &(const struct hs_scope){0};
    GArray *files = hs_history_list(folder, false, error);
    if (!files)
        return NULL;
    g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func(free_process);
    bool any = add_process(processes, folder, files, scope);
    g_autoptr(GDir) entries = any ? NULL : g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        any |= add_process(processes, path, hs_history_list(path, false, NULL), scope);
    }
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
