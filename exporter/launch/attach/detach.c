#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/launch/attach/attach.h"
#include "exporter/launch/attach/keeper.h"
#include "exporter/launch/attach/place.h"
#include "exporter/launch/attach/relatives.h"
#include "exporter/ledger/inspect.h"
#include "exporter/proc/maps.h"

#define COLLECTOR_PATIENCE (60 * (int64_t)HS_SECOND)

enum { MOST_ROUNDS = 100, LOOK_MICROSECONDS = 5000, FORK_LOOKS = 400 };

/* Adds the process to `stopped` if it was attached to. */
static bool stop(pid_t pid, GPtrArray *stopped, GError **error)
{
    g_autoptr(hs_process) process = hs_process_of(pid, NULL);
    if (!process || !process->attached)
        return true;
    g_autoptr(GError) cause = NULL;
    if (!hs_stop_recording(pid, 0, &cause) && hs_ledger_is_alive(process->descriptor))
        return hs_fail(error, "%s", cause->message);
    g_ptr_array_add(stopped, g_steal_pointer(&process));
    return true;
}

/* A fork child holds its parent's ledger alive until it has its own. */
static void await_forks(const GPtrArray *stopped, guint first)
{
    int looks = 0;
    for (guint i = first; i < stopped->len; i++)
        while (hs_ledger_is_alive(((const struct hs_process *)stopped->pdata[i])->descriptor) && looks++ < FORK_LOOKS)
            g_usleep(LOOK_MICROSECONDS);
}

/* Goes on after a failure, and gives the first. */
static bool stop_descendants(pid_t ancestor, GPtrArray *stopped, GError **error)
{
    g_autoptr(GHashTable) failed = g_hash_table_new(NULL, NULL);
    for (guint round = 0, known = 0; round < MOST_ROUNDS && (round == 0 || known < stopped->len); round++) {
        await_forks(stopped, known);
        known = stopped->len;
        g_autoptr(GArray) descendants = hs_descendants(ancestor);
        for (guint i = 0; i < descendants->len; i++) {
            pid_t pid = g_array_index(descendants, pid_t, i);
            if (!g_hash_table_contains(failed, GINT_TO_POINTER(pid)) &&
                !stop(pid, stopped, g_hash_table_size(failed) ? NULL : error))
                g_hash_table_add(failed, GINT_TO_POINTER(pid));
        }
    }
    return g_hash_table_size(failed) == 0;
}

/* A collector removes a ledger once it has written its last profile, and so gives up its claim. */
static bool await_last_profile(const struct hs_process *process, int64_t deadline)
{
    struct stat status;
    while (hs_ledger_is_claimed(process->descriptor) && hs_now() < deadline)
        g_usleep(LOOK_MICROSECONDS);
    return fstat(process->descriptor, &status) == 0 && status.st_nlink == 0;
}

/* The folder that `attach` made for it, as we can reach it; or NULL. */
static char *find_own_folder(pid_t pid)
{
    g_autoptr(GArray) regions = hs_regions_read(hs_living_task(pid) ?: pid, NULL);
    for (guint i = 0; regions && i < regions->len; i++) {
        const char *path = g_array_index(regions, struct hs_region, i).path;
        g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(folder);
        if (g_str_has_suffix(path, HS_LEDGER_SUFFIX) && g_str_has_prefix(name, HS_PLACE_PREFIX))
            return g_file_test(folder, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&folder)
                                                           : g_strdup_printf("/proc/%d/root%s", pid, folder);
    }
    return NULL;
}

static void report(const GPtrArray *stopped, bool is_written)
{
    const struct hs_process *first = stopped->pdata[0];
    g_autoptr(hs_ledger_copy) names = hs_ledger_read_names(first->descriptor, NULL);
    const char *out = names ? hs_ledger_text(names, names->header.out) : "DIR";
    g_autofree char *others = stopped->len > 1 ? g_strdup_printf(" and %u more", stopped->len - 1) : g_strdup("");
    if (is_written)
        hs_say("detached from %s (%d)%s; `heapsip leaks %s` gives the verdict", first->name, first->pid, others, out);
    else
        hs_say("detached from %s (%d)%s; no collector has written the last profiles yet, as `heapsip collect --once "
               "--out %s` would",
               first->name, first->pid, others, out);
}

/* Whatever a killed tracer or a deleted ledger may have left is ended too. */
static bool explain_lack_of_ledger(pid_t pid, GError **error)
{
    g_autoptr(GArray) regions = hs_regions_read(hs_living_task(pid) ?: pid, error);
    bool has_library = false, has_ledger = false;
    for (guint i = 0; regions && i < regions->len; i++) {
        const char *path = g_array_index(regions, struct hs_region, i).path;
        has_library |= strstr(path, "libheapsip.so") != NULL;
        has_ledger |= g_str_has_suffix(path, HS_LEDGER_SUFFIX " (deleted)");
    }
    if (!regions || (has_library && !hs_stop_recording(pid, 0, error)))
        return false;
    return has_ledger || hs_fail(error, "process %d is not attached to; `heapsip ps` lists what is recorded", pid);
}

bool hs_detach(pid_t pid, bool quiet, GError **error)
{
    g_autoptr(GPtrArray) stopped = g_ptr_array_new_with_free_func((GDestroyNotify)hs_process_release);
    g_autoptr(hs_process) process = hs_process_of(pid, NULL);
    if (process && !process->attached)
        return hs_fail(error, "process %d was started under heapsip, which only a restart changes", pid);
    g_autofree char *folder = find_own_folder(pid);
    if (!stop(pid, stopped, error) || (!process && !explain_lack_of_ledger(pid, error)) ||
        !stop_descendants(pid, stopped, error))
        return false;
    bool is_written = true;
    int64_t deadline = hs_now() + COLLECTOR_PATIENCE;
    for (guint i = 0; i < stopped->len; i++)
        is_written &= await_last_profile(stopped->pdata[i], deadline);
    if (is_written && folder)
        hs_remove_ledger_folder(AT_FDCWD, folder);
    if (stopped->len > 0 && !(quiet && is_written))
        report(stopped, is_written);
    return true;
}
