#include "exporter/proc/pids.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exporter/proc/status.h"

uint64_t hs_namespace_of(const char *process, const char *kind)
{
    g_autofree char *path = g_strdup_printf("/proc/%s/ns/%s", process, kind);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t hs_pid_namespace(void)
{
    return hs_namespace_of("self", "pid");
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
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        if (pid > 0 && hs_namespace_of(name, "pid") == pid_namespace && hs_task_own_id(pid) == own_pid)
            return pid;
    }
    return 0;
}
