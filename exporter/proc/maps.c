#include "exporter/proc/maps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

static void clear_region(void *region)
{
    g_free(((struct hs_region *)region)->path);
}

GArray *hs_regions_new(void)
{
    GArray *regions = g_array_new(false, false, sizeof(struct hs_region));
    g_array_set_clear_func(regions, clear_region);
    return regions;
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
    region->anonymous = inode == 0 || (!region->shared && g_str_has_prefix(region->path, "/anon_hugepage "));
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
    GArray *regions = hs_regions_new();
    struct hs_region region;
    for (size_t size = 0; getline(&line, &size, file) > 0;)
        if (parse_region(line, &region))
            g_array_append_val(regions, region);
    fclose(file);
    return regions;
}

bool hs_read_process(pid_t task, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {GSIZE_TO_POINTER(address), size};
    return process_vm_readv(task, &here, 1, &there, 1, 0) == (ssize_t)size;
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

void hs_areas_extend(GArray *ranges, struct hs_area range)
{
    struct hs_area *last = ranges->len ? &g_array_index(ranges, struct hs_area, ranges->len - 1) : NULL;
    if (last && last->end == range.start)
        last->end = range.end;
    else
        g_array_append_val(ranges, range);
}

int hs_areas_compare(const void *left, const void *right)
{
    const struct hs_area *one = left, *other = right;
    return (one->start > other->start) - (one->start < other->start);
}
