#include "exporter/proc/kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Version 1 shows the lack of a limit as a number near 2^63. */
#define NO_LIMIT (UINT64_C(1) << 62)

/* Never NULL. */
static G_GNUC_PRINTF(1, 2) char *read_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* `key` starts with a newline. */
static uint64_t number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? g_ascii_strtoull(found + strlen(key), NULL, 10) : 0;
}

static uint64_t pid_namespace_of(const char *process)
{
    g_autofree char *path = g_strdup_printf("/proc/%s/ns/pid", process);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t hs_pid_namespace(void)
{
    return pid_namespace_of("self");
}

/* The last number of the NSpid line. */
static long innermost_pid(const char *process)
{
    g_autofree char *status = read_text("/proc/%s/status", process);
    char *line = strstr(status, "\nNSpid:\t");
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return strtol(strrchr(line, '\t'), NULL, 10);
}

pid_t hs_find_pid(uint64_t pid_namespace, pid_t own_pid)
{
    /* /proc may be that of an outer namespace, which knows us by another id. */
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    if (!self || pid_namespace == 0 || own_pid <= 0)
        return 0;
    if (pid_namespace == hs_pid_namespace() && strtol(self, NULL, 10) == getpid())
        return own_pid;
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));)
        if (g_ascii_isdigit(*name) && pid_namespace_of(name) == pid_namespace && innermost_pid(name) == own_pid)
            return (pid_t)strtol(name, NULL, 10);
    return 0;
}

/* A main thread that has ended shows no memory, though the other threads do. */
static char *read_status_with_memory(pid_t pid)
{
    char *status = read_text("/proc/%d/status", pid);
    if (strstr(status, "\nVmRSS:"))
        return status;
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
    for (const char *name; threads && !strstr(status, "\nVmRSS:") && (name = g_dir_read_name(threads));) {
        g_free(status);
        status = read_text("%s/%s/status", path, name);
    }
    return status;
}

bool hs_read_rss(pid_t pid, struct hs_memory_usage *usage)
{
    g_autofree char *status = read_status_with_memory(pid);
    uint64_t rss = number_after(status, "\nVmRSS:") * 1024;
    if (rss == 0)
        return false;
    usage->rss = rss;
    usage->rss_anonymous = number_after(status, "\nRssAnon:") * 1024;
    usage->rss_files = number_after(status, "\nRssFile:") * 1024;
    usage->rss_shared = number_after(status, "\nRssShmem:") * 1024;
    return true;
}

bool hs_has_allocation_limit(pid_t pid)
{
    g_autofree char *limits = read_text("/proc/%d/limits", pid);
    return number_after(limits, "\nMax address space") || number_after(limits, "\nMax data size");
}

static bool lists_memory(const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, ",", -1);
    return g_strv_contains((const char *const *)list, "memory");
}

/* Lines are ID:CONTROLLERS:PATH. Where both versions are mounted, the controller belongs to version 1. */
static char *read_cgroup_path(pid_t pid, bool *unified)
{
    g_autofree char *text = read_text("/proc/%d/cgroup", pid);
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

/* A mount may show only a part of the hierarchy, as a container's does. */
static bool find_mount(const char *path, struct hs_cgroup *cgroup)
{
    g_autofree char *text = read_text("/proc/self/mountinfo");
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
        if (strncmp(path, root, shared) != 0 || (path[shared] != '/' && path[shared] != '\0'))
            continue;
        cgroup->folder = g_strconcat(mount, strcmp(path + shared, "/") == 0 ? "" : path + shared, NULL);
        cgroup->mount_length = strlen(mount);
        return true;
    }
    return false;
}

bool hs_cgroup_locate(struct hs_cgroup *cgroup, pid_t pid)
{
    struct hs_cgroup found = {0};
    g_autofree char *path = read_cgroup_path(pid, &found.unified);
    if (!path || strstr(path, "/..") ||
        (cgroup->folder && g_strcmp0(cgroup->folder + cgroup->mount_length, path) == 0) || !find_mount(path, &found))
        return false;
    bool changed = g_strcmp0(cgroup->folder, found.folder) != 0;
    g_free(cgroup->folder);
    *cgroup = found;
    return changed;
}

static uint64_t read_number(const char *folder, const char *file)
{
    g_autofree char *text = read_text("%s/%s", folder, file);
    return g_ascii_strtoull(text, NULL, 10);
}

/* Without the page cache, which the kernel gives back before it kills. */
static uint64_t read_used(const char *folder, bool unified)
{
    uint64_t used = read_number(folder, unified ? "memory.current" : "memory.usage_in_bytes");
    g_autofree char *statistics = read_text("%s/memory.stat", folder);
    uint64_t cache = number_after(statistics, unified ? "\nactive_file " : "\ntotal_active_file ") +
                     number_after(statistics, unified ? "\ninactive_file " : "\ntotal_inactive_file ");
    return used - MIN(used, cache);
}

void hs_cgroup_read_usage(const struct hs_cgroup *cgroup, struct hs_memory_usage *usage)
{
    if (!cgroup->folder)
        return;
    g_autofree char *folder = g_strdup(cgroup->folder);
    size_t tightest = strlen(folder);
    usage->memory_limit = 0;
    for (;; *strrchr(folder, '/') = '\0') {
        uint64_t limit = read_number(folder, cgroup->unified ? "memory.max" : "memory.limit_in_bytes");
        if (limit > 0 && limit < (usage->memory_limit ? usage->memory_limit : NO_LIMIT)) {
            usage->memory_limit = limit;
            tightest = strlen(folder);
        }
        if (strlen(folder) <= cgroup->mount_length)
            break;
    }
    g_autofree char *limited = g_strndup(cgroup->folder, tightest);
    usage->memory_used = read_used(limited, cgroup->unified);
}

uint64_t hs_cgroup_oom_kills(const struct hs_cgroup *cgroup)
{
    if (!cgroup->folder)
        return 0;
    g_autofree char *text =
        read_text("%s/%s", cgroup->folder, cgroup->unified ? "memory.events" : "memory.oom_control");
    return number_after(text, "\noom_kill ");
}

void hs_add_usage_facts(struct hs_profile *profile, const struct hs_memory_usage *usage)
{
    if (usage->rss) {
        hs_profile_add_fact(profile, "rss", "%" PRIu64, usage->rss);
        hs_profile_add_fact(profile, "rss_anonymous", "%" PRIu64, usage->rss_anonymous);
        hs_profile_add_fact(profile, "rss_files", "%" PRIu64, usage->rss_files);
        hs_profile_add_fact(profile, "rss_shared", "%" PRIu64, usage->rss_shared);
    }
    if (usage->memory_limit)
        hs_profile_add_fact(profile, "memory_limit", "%" PRIu64, usage->memory_limit);
    if (usage->memory_used)
        hs_profile_add_fact(profile, "memory_used", "%" PRIu64, usage->memory_used);
}
