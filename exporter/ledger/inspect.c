#include "exporter/ledger/inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/ledger/command.h"
#include "exporter/ledger/control.h"
#include "exporter/ledger/process.h"
#include "exporter/proc/maps.h"

enum { ANSWER_MILLISECONDS = 120000 };

struct found {
    struct hs_process *process;
    char *folder; /* in which its collector is elected */
};

static void clear_found(struct found *found)
{
    g_clear_pointer(&found->process, hs_process_release);
    g_clear_pointer(&found->folder, g_free);
}
typedef struct found found_ledger;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(found_ledger, clear_found)

static struct hs_process *open_process(int folder, const char *name, struct hs_symbols *symbols)
{
    int ledger = hs_open_state_file(folder, name, O_RDONLY);
    return ledger < 0 ? NULL : hs_process_open(ledger, symbols, NULL);
}

/* The path of the ledger that a process has mapped, as the process sees it; NULL if no mapped file's name has that
 * `ending`. */
static char *read_mapped_path(pid_t pid, const char *ending)
{
    g_autoptr(GArray) regions = hs_regions_read(pid, NULL);
    for (guint i = 0; regions && i < regions->len; i++) {
        const char *path = g_array_index(regions, struct hs_region, i).path;
        if (g_str_has_suffix(path, ending))
            return g_strndup(path, strlen(path) - strlen(ending) + strlen(HS_LEDGER_SUFFIX));
    }
    return NULL;
}

static bool find_by_mapping(pid_t pid, struct hs_symbols *symbols, struct found *found)
{
    g_autofree char *path = read_mapped_path(pid, HS_LEDGER_SUFFIX);
    if (!path)
        return false;
    /* It may have a mount namespace of its own, or have been confined since it started. */
    g_autofree char *inside = g_strdup_printf("/proc/%d/root%s", pid, path);
    if (!(found->process = open_process(AT_FDCWD, path, symbols)) &&
        !(found->process = open_process(AT_FDCWD, inside, symbols)))
        return false;
    found->folder = g_str_has_prefix(path, HS_GUEST_PREFIX) ? NULL : g_path_get_dirname(path);
    return true;
}

struct hs_process *hs_process_mapped_by(pid_t pid, struct hs_symbols *symbols)
{
    g_auto(found_ledger) found = {0};
    pid_t task = hs_living_task(pid);
    return task && find_by_mapping(task, symbols, &found) ? g_steal_pointer(&found.process) : NULL;
}

struct hs_process *hs_process_of(pid_t pid, struct hs_symbols *symbols)
{
    g_autoptr(hs_process) process = hs_process_mapped_by(pid, symbols);
    return process && process->pid == pid ? g_steal_pointer(&process) : NULL;
}

static pid_t shown_pid(const struct hs_process *process)
{
    return process->pid ? process->pid : process->own_pid;
}

static bool find_in_folder(pid_t pid, const char *ledgers, struct hs_symbols *symbols, struct found *found)
{
    g_autoptr(hs_ledger_folder) folder = hs_ledger_folder_open(ledgers, HS_FOLDER_OF_ANYONE, NULL);
    g_autoptr(GPtrArray) names = hs_folder_list(folder ? folder->descriptor : -1);
    for (guint i = 0; folder && i < names->len; i++) {
        uint64_t key;
        g_autoptr(hs_process) process = hs_parse_key_file_name(names->pdata[i], HS_LEDGER_SUFFIX, &key)
                                            ? open_process(folder->descriptor, names->pdata[i], symbols)
                                            : NULL;
        if (process && shown_pid(process) == pid && hs_ledger_is_alive(process->descriptor)) {
            *found = (struct found){g_steal_pointer(&process), g_strdup(folder->path)};
            return true;
        }
    }
    return false;
}

static bool find(pid_t pid, const char *ledgers, struct hs_symbols *symbols, struct found *found, GError **error)
{
    if ((ledgers && find_in_folder(pid, ledgers, symbols, found)) || find_by_mapping(pid, symbols, found) ||
        find_in_folder(pid, NULL, symbols, found))
        return true;
    g_autofree char *deleted = read_mapped_path(pid, HS_LEDGER_SUFFIX " (deleted)");
    if (deleted)
        return hs_fail(error,
                       "process %d: its ledger was deleted, so only a collector that has it open can read it: %s", pid,
                       deleted);
    if (kill(pid, 0) == 0)
        return hs_fail(error, "process %d does not run under heapsip; `heapsip ps` lists those that do", pid);
    return hs_fail(error, "process %d: %s", pid, errno == EPERM ? "belongs to another user" : g_strerror(errno));
}

static struct hs_profile *inspect(pid_t pid, const char *ledgers, enum hs_view view, GArray *addresses, GError **error)
{
    g_autoptr(hs_symbols) symbols = hs_symbols_new();
    g_auto(found_ledger) found = {0};
    if (!find(pid, ledgers, symbols, &found, error))
        return NULL;
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read(found.process->descriptor, HS_NOW, error);
    if (!copy) {
        g_prefix_error(error, "process %d: ", pid);
        return NULL;
    }
    return hs_process_profile(found.process, copy, HS_NOW, view, HS_REASON_REQUEST, addresses);
}

struct hs_profile *hs_inspect_process(pid_t pid, uint64_t **addresses, GError **error)
{
    g_autoptr(GArray) found = g_array_new(true, true, sizeof(uint64_t));
    struct hs_profile *profile = inspect(pid, NULL, HS_VIEW_HEAPS, found, error);
    if (profile && addresses)
        *addresses = g_array_steal(g_array_set_size(found, profile->sample_count), NULL);
    return profile;
}

struct hs_profile *hs_inspect_view(pid_t pid, const char *ledgers, bool mappings, GError **error)
{
    return inspect(pid, ledgers, mappings ? HS_VIEW_MAPPINGS : HS_VIEW_HEAPS, NULL, error);
}

/* NULL if the ledger or its folder cannot be read. */
static GArray *list_collectors(const struct found *found, struct hs_ledger_folder **folder)
{
    struct hs_ledger_header header;
    *folder = hs_ledger_folder_open(found->folder, HS_FOLDER_OF_ANYONE, NULL);
    if (!*folder || !hs_ledger_read_header(found->process->descriptor, &header, NULL))
        return NULL;
    return hs_possible_collectors(*folder, header.out_key, header.family);
}

char *hs_request_profile(pid_t pid, const char *ledgers, GError **error)
{
    g_auto(found_ledger) found = {0};
    if (!find(pid, ledgers, NULL, &found, error))
        return NULL;
    g_autoptr(hs_ledger_folder) folder = NULL;
    g_autoptr(GArray) keys = list_collectors(&found, &folder);
    for (guint i = 0; keys && i < keys->len; i++) {
        g_auto(hs_descriptor) socket = hs_control_call(folder, g_array_index(keys, uint64_t, i));
        struct hs_message answer;
        if (socket < 0 || !hs_control_send(socket, HS_MESSAGE_DUMP, pid, found.process->id, 0, NULL) ||
            hs_control_receive(socket, ANSWER_MILLISECONDS, &answer) != HS_RECEIVED)
            continue;
        if (answer.kind == HS_MESSAGE_DUMPED)
            return g_strdup(answer.text);
        if (answer.kind == HS_MESSAGE_FAILED) {
            (void)hs_fail(error, "%s", answer.text);
            return NULL;
        }
    }
    g_set_error(error, HS_ERROR, HS_NO_COLLECTOR, "no collector serves process %d", pid);
    return NULL;
}

/* That of the likeliest collector that is there. */
static char *find_fault(const struct found *found)
{
    g_autoptr(hs_ledger_folder) folder = NULL;
    g_autoptr(GArray) keys = list_collectors(found, &folder);
    char *fault = NULL;
    for (guint i = 0; keys && i < keys->len && !fault; i++)
        fault = hs_posted_fault(folder, g_array_index(keys, uint64_t, i));
    if (fault && !*fault)
        g_clear_pointer(&fault, g_free);
    return fault;
}

/* `listed` holds the ids that are in `statuses`. */
static void add_status(GArray *statuses, GHashTable *listed, const struct found *found)
{
    struct hs_process *process = found->process;
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read_names(process->descriptor, NULL);
    if (!copy || !g_hash_table_add(listed, g_memdup2(&process->id, sizeof process->id)))
        return;
    struct hs_memory_usage usage = {0};
    if (process->pid)
        hs_read_rss(process->pid, &usage);
    struct hs_process_status status = {
        .pid = shown_pid(process),
        .name = g_strdup(process->name),
        .command = hs_quote_arguments(process->command_line),
        .out = g_strdup(hs_ledger_text(copy, copy->header.out)),
        .fault = find_fault(found),
        .alive = hs_ledger_is_alive(process->descriptor),
        .served = hs_ledger_is_claimed(process->descriptor),
        .elapsed = hs_process_elapsed(process),
        .live_bytes = MIN(copy->header.live_bytes[HS_VIEW_HEAPS], INT64_MAX),
        .peak_bytes = MIN(copy->header.marks[HS_MARK_PEAK].value, INT64_MAX),
        .mapped_bytes = MIN(copy->header.live_bytes[HS_VIEW_MAPPINGS], INT64_MAX),
        .rss = usage.rss,
        .interval = MIN(hs_ledger_interval(&copy->header), INT64_MAX),
    };
    g_array_append_val(statuses, status);
}

static void list_folder(GArray *statuses, GHashTable *listed, const struct hs_ledger_folder *folder)
{
    g_autoptr(GPtrArray) names = hs_folder_list(folder->descriptor);
    for (guint i = 0; i < names->len; i++) {
        uint64_t key;
        g_auto(found_ledger) found = {.folder = g_strdup(folder->path)};
        if (hs_parse_key_file_name(names->pdata[i], HS_LEDGER_SUFFIX, &key) &&
            (found.process = open_process(folder->descriptor, names->pdata[i], NULL)))
            add_status(statuses, listed, &found);
    }
}

static void list_mapped(GArray *statuses, GHashTable *listed)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        g_auto(found_ledger) found = {0};
        if (pid > 0 && pid != getpid() && find_by_mapping(pid, NULL, &found))
            add_status(statuses, listed, &found);
    }
}

static void clear_status(gpointer data)
{
    struct hs_process_status *status = data;
    g_free(status->name);
    g_free(status->command);
    g_free(status->out);
    g_free(status->fault);
}

static int by_pid(gconstpointer left, gconstpointer right)
{
    const struct hs_process_status *first = left, *second = right;
    return first->pid - second->pid;
}

GArray *hs_list_processes(const char *ledgers, GError **error)
{
    g_autoptr(hs_ledger_folder) folder = hs_ledger_folder_open(ledgers, HS_FOLDER_OF_ANYONE, ledgers ? error : NULL);
    if (ledgers && !folder)
        return NULL;
    GArray *statuses = g_array_new(false, false, sizeof(struct hs_process_status));
    g_array_set_clear_func(statuses, clear_status);
    g_autoptr(GHashTable) listed = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    if (folder)
        list_folder(statuses, listed, folder);
    if (!ledgers)
        list_mapped(statuses, listed);
    g_array_sort(statuses, by_pid);
    return statuses;
}
