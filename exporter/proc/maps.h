/* What /proc says of a process. */
#ifndef HS_PROC_MAPS_H
#define HS_PROC_MAPS_H

#include "exporter/base/error.h"
#include "exporter/proc/machine.h"

struct hs_region {
    struct hs_area range;
    uint64_t offset;
    bool readable, writable, executable, shared, anonymous;
    char *path;
};

/* struct hs_region, by address. `task` is any living thread. */
GArray *hs_regions_read(pid_t task, GError **error);
/* The index of the first element that ends after `address`, in a sorted array whose elements start with a range. */
guint hs_areas_search(const GArray *array, uint64_t address);
/* The element around `address`, or NULL. */
void *hs_areas_find(const GArray *array, uint64_t address);
/* Orders such elements. */
int hs_areas_compare(const void *left, const void *right);

/* pid_t. Empty if the process has gone. */
GArray *hs_tasks_list(pid_t pid);
/* A number from /proc/TASK/status, such as "TracerPid"; 0 if absent. */
long hs_task_status(pid_t task, const char *field);
bool hs_task_has_ended(pid_t task);
/* A thread through which the memory can be read, since the first may have ended before the others; 0 if none. */
pid_t hs_living_task(pid_t pid);
/* Sets the error that fits `code`, the errno of an attempt to look into the process, and gives false. */
bool hs_fail_access(GError **error, pid_t pid, int code);

#endif
