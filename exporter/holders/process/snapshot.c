#include "exporter/holders/process/snapshot.h"

#include <sys/mman.h>

struct hs_snapshot *hs_snapshot_new(pid_t pid)
{
    struct hs_snapshot *snapshot = g_new0(struct hs_snapshot, 1);
    snapshot->pid = pid;
    snapshot->runs = g_array_new(false, false, sizeof(struct hs_run));
    snapshot->threads = g_array_new(false, true, sizeof(struct hs_thread));
    return snapshot;
}

void hs_snapshot_free(struct hs_snapshot *snapshot)
{
    if (snapshot->pool)
        munmap(snapshot->pool, snapshot->pool_size);
    g_clear_pointer(&snapshot->regions, g_array_unref);
    g_array_unref(snapshot->runs);
    g_array_unref(snapshot->threads);
    g_free(snapshot);
}

bool hs_snapshot_seek(struct hs_snapshot *snapshot, uint64_t address)
{
    guint index = hs_areas_search(snapshot->runs, address);
    if (index == snapshot->runs->len)
        return false;
    snapshot->latest = g_array_index(snapshot->runs, struct hs_run, index);
    return true;
}
