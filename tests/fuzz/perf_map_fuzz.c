/* The input becomes this process's perf map, in two parts. */
#include <stdio.h>
#include <unistd.h>

#include "exporter/symbols/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", getpid());
    FILE *file = fopen(path, "wx");
    g_assert(file);
    struct hs_perf_map *map = hs_perf_map_new(getpid(), getpid(), getuid());
    fwrite(data, 1, size / 2, file);
    fflush(file);
    hs_perf_map_update(map);
    unlink(path);
    fwrite(data + size / 2, 1, size - size / 2, file);
    fclose(file);
    hs_perf_map_update(map);
    g_autoptr(hs_profile) profile = hs_profile_new();
    for (uint64_t address = 0; address < 0x100; address += 0x10)
        hs_perf_map_add_location(map, profile, address - 1);
    hs_perf_map_free(map);
    return 0;
}
