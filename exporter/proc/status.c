#include "exporter/proc/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/kernel_file.h"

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

static char *read_status(pid_t task)
{
    return task ? hs_kernel_text("/proc/%d/status", task) : hs_kernel_text("/proc/self/status");
}

long hs_task_status(pid_t task, const char *field)
{
    g_autofree char *status = read_status(task), *key = g_strconcat(field, ":", NULL);
    return (long)hs_kernel_number(status, key, 0);
}

bool hs_task_has_ended(pid_t task)
{
    g_autofree char *status = read_status(task);
    const char *state = hs_kernel_field(status, "State:");
    return !state || *state == 'Z' || *state == 'X';
}

pid_t hs_living_task(pid_t pid)
{
    g_autoptr(GArray) tasks = hs_tasks_list(pid);
    for (guint i = 0; i < tasks->len; i++)
        if (!hs_task_has_ended(g_array_index(tasks, pid_t, i)))
            return g_array_index(tasks, pid_t, i);
    return 0;
}

/* The line has an id for each namespace, the innermost last. */
pid_t hs_task_own_id(pid_t task)
{
    g_autofree char *status = read_status(task);
    const char *ids = hs_kernel_field(status, "NSpid:");
    if (!ids)
        return 0;
    const char *last = memrchr(ids, '\t', strcspn(ids, "\n"));
    return (pid_t)strtol(last ? last : ids, NULL, 10);
}

bool hs_read_rss(pid_t pid, struct hs_memory_usage *usage)
{
    g_autofree char *status = read_status(pid);
    /* A main thread that has ended shows no memory, though the other threads do. */
    pid_t other = hs_kernel_field(status, "VmRSS:") ? 0 : hs_living_task(pid);
    if (other) {
        g_free(status);
        status = read_status(other);
    }
    uint64_t rss = hs_kernel_number(status, "VmRSS:", 0) * 1024;
    if (rss == 0)
        return false;
    usage->rss = rss;
    usage->rss_peak = hs_kernel_number(status, "VmHWM:", 0) * 1024;
    usage->rss_anonymous = hs_kernel_number(status, "RssAnon:", 0) * 1024;
    usage->rss_files = hs_kernel_number(status, "RssFile:", 0) * 1024;
    usage->rss_shared = hs_kernel_number(status, "RssShmem:", 0) * 1024;
    return true;
}

bool hs_has_allocation_limit(pid_t pid)
{
    g_autofree char *limits = hs_kernel_text("/proc/%d/limits", pid);
    return hs_kernel_number(limits, "Max address space", 0) || hs_kernel_number(limits, "Max data size", 0);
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
