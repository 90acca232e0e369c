#include "exporter/proc/cgroup.h"

#include <string.h>

#include "exporter/base/kernel_file.h"

/* Version 1 shows the lack of a limit as a number near 2^63. */
#define NO_LIMIT (UINT64_C(1) << 62)

static bool lists_memory(const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, ",", -1);
    return g_strv_contains((const char *const *)list, "memory");
}

/* Lines are ID:CONTROLLERS:PATH. Where both versions are mounted, the controller belongs to version 1. */
static char *parse_path(const char *text, bool *unified)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    char *path = NULL;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) == 3 && (lists_memory(fields[1]) || (!*fields[1] && !path))) {
            g_free(path);
            path = g_strdup(fields[2]);
            *unified = !*fields[1];
        }
    }
    return path;
}

/* Looks among the mounts of `process`, a folder of /proc, whose paths we reach below `prefix`. A mount may show only a
 * part of the hierarchy, as a container's does. Outside our cgroup namespace, paths and roots start with "/..". */
static bool find_mount(const char *process, const char *prefix, const char *path, struct hs_cgroup *cgroup)
{
    g_autofree char *text = hs_kernel_text("%s/mountinfo", process);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *type = strstr(*line, cgroup->unified ? " - cgroup2 " : " - cgroup ");
        if (!type || !(cgroup->unified || lists_memory(strrchr(type, ' ') + 1)))
            continue;
        g_auto(GStrv) fields = g_strsplit(*line, " ", 6);
        if (g_strv_length(fields) < 6)
            continue;
        g_autofree char *root = g_strcompress(fields[3]), *mount = g_strcompress(fields[4]);
        size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
        if (strncmp(path, root, shared) != 0 || (path[shared] != '/' && path[shared] != '\0') ||
            strstr(path + shared, "/.."))
            continue;
        cgroup->folder = g_strconcat(prefix, mount, strcmp(path + shared, "/") == 0 ? "" : path + shared, NULL);
        cgroup->mount_length = strlen(prefix) + strlen(mount);
        return true;
    }
    return false;
}

bool hs_cgroup_locate(struct hs_cgroup *cgroup, pid_t pid)
{
    struct hs_cgroup found = {0};
    g_autofree char *text = hs_kernel_text("/proc/%d/cgroup", pid), *path = parse_path(text, &found.unified);
    if (!path || (cgroup->folder && g_strcmp0(cgroup->folder + cgroup->mount_length, path) == 0))
        return false;
    /* A sidecar's own mount shows only the sidecar, but the process has one that shows its container. */
    g_autofree char *process = g_strdup_printf("/proc/%d", pid), *root = g_strconcat(process, "/root", NULL);
    if (!find_mount("/proc/self", "", path, &found) && !find_mount(process, root, path, &found))
        return false;
    bool changed = g_strcmp0(cgroup->folder, found.folder) != 0;
    g_free(cgroup->folder);
    *cgroup = found;
    return changed;
}

struct hs_cgroup hs_cgroup_own(const char *root)
{
    struct hs_cgroup found = {0};
    g_autofree char *self = g_strconcat(root, "/proc/self", NULL);
    g_autofree char *text = hs_kernel_text("%s/cgroup", self), *path = parse_path(text, &found.unified);
    if (path)
        find_mount(self, root, path, &found);
    return found;
}

static uint64_t read_number(const char *folder, const char *file, uint64_t absent)
{
    g_autofree char *text = hs_kernel_text("%s/%s", folder, file);
    return hs_kernel_number(text, "", absent);
}

static uint64_t read_limit(const char *folder, bool unified)
{
    return read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", NO_LIMIT);
}

/* Without the caches, which the kernel gives back before it kills. */
static uint64_t read_used(const char *folder, bool unified)
{
    uint64_t used = read_number(folder, unified ? "memory.current" : "memory.usage_in_bytes", 0);
    g_autofree char *statistics = hs_kernel_text("%s/memory.stat", folder);
    uint64_t cache = hs_kernel_number(statistics, unified ? "active_file " : "total_active_file ", 0) +
                     hs_kernel_number(statistics, unified ? "inactive_file " : "total_inactive_file ", 0) +
                     hs_kernel_number(statistics, "slab_reclaimable ", 0);
    return used - MIN(used, cache);
}

/* Shortens `folder` to its parent's. False at the mount. */
static bool ascend(const struct hs_cgroup *cgroup, char *folder)
{
    char *slash = strrchr(folder + cgroup->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

void hs_cgroup_read_usage(const struct hs_cgroup *cgroup, struct hs_memory_usage *usage)
{
    if (!cgroup->folder)
        return;
    g_autofree char *folder = g_strdup(cgroup->folder);
    size_t tightest = strlen(folder);
    usage->memory_limit = 0;
    do {
        uint64_t limit = read_limit(folder, cgroup->unified);
        if (limit > 0 && limit < (usage->memory_limit ? usage->memory_limit : NO_LIMIT)) {
            usage->memory_limit = limit;
            tightest = strlen(folder);
        }
    } while (ascend(cgroup, folder));
    g_autofree char *limited = g_strndup(cgroup->folder, tightest);
    usage->memory_used = read_used(limited, cgroup->unified);
}

uint64_t hs_cgroup_room(const struct hs_cgroup *cgroup)
{
    uint64_t room = UINT64_MAX;
    g_autofree char *folder = g_strdup(cgroup->folder);
    for (bool more = folder != NULL; more; more = ascend(cgroup, folder)) {
        uint64_t hard = read_limit(folder, cgroup->unified), high = read_number(folder, "memory.high", NO_LIMIT);
        uint64_t limit = MIN(hard, high);
        if (limit >= NO_LIMIT)
            continue;
        uint64_t used = read_used(folder, cgroup->unified);
        room = MIN(room, limit - MIN(limit, used));
    }
    return room;
}

void hs_cgroup_forget_if_gone(struct hs_cgroup *cgroup)
{
    if (cgroup->folder && !g_file_test(cgroup->folder, G_FILE_TEST_IS_DIR))
        g_clear_pointer(&cgroup->folder, g_free);
}

uint64_t hs_cgroup_oom_kills(const struct hs_cgroup *cgroup)
{
    if (!cgroup->folder)
        return 0;
    g_autofree char *text =
        hs_kernel_text("%s/%s", cgroup->folder, cgroup->unified ? "memory.events" : "memory.oom_control");
    return hs_kernel_number(text, "oom_kill ", 0);
}
