/* The regions of a process, from /proc/PID/maps, and their bytes. */
#ifndef HS_PROC_MAPS_H
#define HS_PROC_MAPS_H

#include "exporter/arch/cpu.h"
#include "exporter/base/error.h"
#include "exporter/proc/status.h"

struct hs_region {
    struct hs_area range;
    uint64_t offset;
    bool readable, writable, executable, shared, anonymous;
    char *path;
};

/* An empty array that owns the paths of its regions. */
GArray *hs_regions_new(void);
/* struct hs_region, by address. `task` is any living thread. */
GArray *hs_regions_read(pid_t task, GError **error);
/* Reads from the process as it is now. */
bool hs_read_process(pid_t task, uint64_t address, void *bytes, size_t size);
/* The index of the first element that ends after `address`, in a sorted array whose elements start with a range. */
guint hs_areas_search(const GArray *array, uint64_t address);
/* The element around `address`, or NULL. */
void *hs_areas_find(const GArray *array, uint64_t address);
/* Appends to an array of ranges, or lengthens its last if the two meet. */
void hs_areas_extend(GArray *ranges, struct hs_area range);
/* Orders such elements. */
int hs_areas_compare(const void *left, const void *right);

#endif
