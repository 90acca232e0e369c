#include "exporter/proc/maps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void clear_region(void *region)
{
    g_free(((struct hs_region *)region)->path);
}

static bool parse_region(char *line, struct hs_region *region)
{
    char access[5];
    uint64_t inode;
    int path_at = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &region->range.start,
               &region->range.end, access, &region->offset, &inode, &path_at) != 5)
        return false;
    region->path = g_strchomp(g_strdup(line + path_at));
    region->readable = access[0] == 'r';
    region->writable = access[1] == 'w';
    region->executable = access[2] == 'x';
    region->shared = access[3] == 's';
    region->anonymous = inode == 0;
    return true;
}

GArray *hs_regions_read(pid_t task, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", task), *line = NULL;
    FILE *file = fopen(path, "re");
    if (!file) {
        hs_fail_access(error, task, errno);
        return NULL;
    }
    GArray *regions = g_array_new(false, false, sizeof(struct hs_region));
    g_array_set_clear_func(regions, clear_region);
    struct hs_region region;
    for (size_t size = 0; getline(&line, &size, file) > 0;)
        if (parse_region(line, &region))
            g_array_append_val(regions, region);
    fclose(file);
    return regions;
}

static struct hs_area *range_at(const GArray *array, guint index)
{
    return (struct hs_area *)(array->data + (size_t)index * g_array_get_element_size((GArray *)array));
}

guint hs_areas_search(const GArray *array, uint64_t address)
{
    guint low = 0, high = array->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (range_at(array, middle)->end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void *hs_areas_find(const GArray *array, uint64_t address)
{
    guint index = hs_areas_search(array, address);
    return index < array->len && range_at(array, index)->start <= address ? range_at(array, index) : NULL;
}

int hs_areas_compare(const void *left, const void *right)
{
    const struct hs_area *one = left, *other = right;
    return (one->start > other->start) - (one->start < other->start);
}

GArray *hs_tasks_list(pid_t pid)
{
    GArray *tasks = g_array_new(false, false, sizeof(pid_t));
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t task = (pid_t)strtol(name, NULL, 10);
        g_array_append_val(tasks, task);
    }
    return tasks;
}

static char *status_text(pid_t task, const char *field)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", task), *text = NULL;
    g_autofree char *key = g_strdup_printf("\n%s:\t", field);
    const char *found = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, key) : NULL;
    return g_strdup(found ? found + strlen(key) : "");
}

long hs_task_status(pid_t task, const char *field)
{
    g_autofree char *text = status_text(task, field);
    return strtol(text, NULL, 10);
}

bool hs_task_has_ended(pid_t task)
{
    g_autofree char *state = status_text(task, "State");
    return !*state || *state == 'Z' || *state == 'X';
}

pid_t hs_living_task(pid_t pid)
{
    g_autoptr(GArray) tasks = hs_tasks_list(pid);
    for (guint i = 0; i < tasks->len; i++)
        if (!hs_task_has_ended(g_array_index(tasks, pid_t, i)))
            return g_array_index(tasks, pid_t, i);
    return 0;
}

bool hs_fail_access(GError **error, pid_t pid, int code)
{
    if (code == ENOENT || code == ESRCH)
        return hs_fail(error, "process %d: there is no such process, or it has ended", pid);
    if (code != EPERM && code != EACCES)
        return hs_fail(error, "process %d: cannot read its memory: %s", pid, g_strerror(code));
    long tracer = hs_task_status(pid, "TracerPid");
    if (tracer)
        return hs_fail(error, "process %d: process %ld is tracing it; detach that debugger first", pid, tracer);
    return hs_fail(error,
                   "process %d: no ptrace permission. Run this as root (sudo), or as the process's user with "
                   "`sysctl kernel.yama.ptrace_scope=0`; a container needs --cap-add SYS_PTRACE",
                   pid);
}
