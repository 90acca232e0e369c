/* Runs the steps for a live process. */
#include <errno.h>
#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/holders/heaps/allocators.h"
#include "exporter/holders/live/analysis.h"
#include "exporter/ledger/inspect.h"
#include "exporter/proc/room.h"

enum {
    ATTEMPTS = 4,
    MICROSECONDS_BETWEEN_ATTEMPTS = 100000,
    SCAN_BYTES_PER_BLOCK = 12,
    WORK_BYTES_PER_BLOCK = 48,
    NOTABLE_BYTES = 4 << 20,
};

struct inspection {
    pid_t pid;
    struct hs_area allocator_code;
    bool profiled;
    struct hs_snapshot *snapshot;
    struct hs_analysis analysis;
    struct hs_samples samples;
};

static bool name_process(const struct inspection *inspection, GError **error)
{
    if (error && *error)
        (*error)->code = HS_ERROR_FAILED;
    g_prefix_error(error, "process %d: ", inspection->pid);
    return false;
}

/* All that can be refused without a pause. */
static bool look_first(struct inspection *inspection, const GRegex *site, GError **error)
{
    pid_t task = hs_living_task(inspection->pid);
    if (!task)
        return hs_fail_access(error, inspection->pid, ESRCH);
    if (inspection->pid == getpid())
        return hs_fail(error, "process %d: that is this command itself", inspection->pid);
    g_autoptr(GArray) regions = hs_regions_read(task, error);
    if (!regions)
        return false;
    char byte;
    if (regions->len && !hs_read_process(task, g_array_index(regions, struct hs_region, 0).range.start, &byte, 1) &&
        errno != EFAULT)
        return hs_fail_access(error, inspection->pid, errno);
    struct hs_images *images = hs_images_open(task, regions);
    bool known = hs_check_allocators(images, error) || name_process(inspection, error);
    if (known)
        inspection->allocator_code = hs_glibc_code(images);
    for (guint i = 0; i < images->all->len; i++)
        inspection->profiled |= hs_loaded_at(images, i)->is_profiler;
    hs_images_free(images);
    if (known && site && !inspection->profiled)
        return hs_fail(error, "process %d: only samples tell allocation sites; start it with `heapsip run`",
                       inspection->pid);
    return known;
}

static void drop_snapshot(struct inspection *inspection)
{
    g_clear_pointer(&inspection->analysis.heap, hs_heap_free);
    g_clear_pointer(&inspection->analysis.images, hs_images_free);
    g_clear_pointer(&inspection->snapshot, hs_snapshot_free);
    g_clear_pointer(&inspection->samples.profile, hs_profile_free);
    g_clear_pointer(&inspection->samples.addresses, g_free);
}

/* A sample that is live now and older than the pause is of the block that was at its address then. */
static void read_samples(struct inspection *inspection)
{
    int64_t resumed = g_get_real_time() * 1000;
    g_autoptr(GError) cause = NULL;
    struct hs_samples *samples = &inspection->samples;
    samples->profile = hs_inspect_process(inspection->pid, &samples->addresses, &cause);
    if (!samples->profile) {
        hs_holders_note(inspection->analysis.result, "Allocation sites are unknown: %s", cause->message);
        return;
    }
    int64_t age = resumed - hs_profile_fact_number(samples->profile, "started", 0);
    for (uint32_t i = 0; i < samples->profile->sample_count; i++)
        if (samples->profile->samples[i].born > age)
            samples->addresses[i] = 0;
}

static const struct hs_thread *thread_in_allocator(const struct hs_snapshot *snapshot)
{
    for (guint i = 0; i < snapshot->threads->len; i++)
        if (g_array_index(snapshot->threads, struct hs_thread, i).in_allocator)
            return &g_array_index(snapshot->threads, struct hs_thread, i);
    return NULL;
}

static bool walk(struct inspection *inspection, bool last_chance, GError **error)
{
    struct hs_snapshot *snapshot = inspection->snapshot;
    struct hs_analysis *analysis = &inspection->analysis;
    if (snapshot->outgrown)
        return hs_fail(error, "it grows faster than room can be made for its copy");
    const struct hs_thread *busy = thread_in_allocator(snapshot);
    if (busy && !last_chance)
        return hs_fail(error, "thread %d is inside malloc", busy->id);
    analysis->images = hs_images_open(hs_living_task(inspection->pid) ?: snapshot->task, snapshot->regions);
    if (!analysis->images->libc)
        return hs_fail_usage(error, "it ended, or began another program, before its symbols were read");
    analysis->heap = hs_heap_new(snapshot, analysis->images);
    if (!hs_walk_heaps(analysis->heap, error))
        return false;
    if (busy)
        hs_holders_note(analysis->result,
                        "Thread %d stayed inside malloc or free; blocks that it was moving may show as unreachable.",
                        busy->id);
    return true;
}

static bool find_blocks(struct inspection *inspection, GError **error)
{
    struct hs_holders *result = inspection->analysis.result;
    for (int attempt = 1;; attempt++) {
        inspection->snapshot = hs_snapshot_take(inspection->pid, inspection->allocator_code, error);
        if (!inspection->snapshot)
            return false;
        result->pauses++;
        result->pause_seconds += inspection->snapshot->pause_seconds;
        result->copied_bytes = inspection->snapshot->copied;
        if (inspection->profiled)
            read_samples(inspection);
        g_autoptr(GError) cause = NULL;
        if (walk(inspection, attempt == ATTEMPTS, &cause))
            return true;
        drop_snapshot(inspection);
        if (cause->code == HS_ERROR_USAGE)
            return hs_fail(
                error,
                "process %d: %s, so its heap cannot be walked; `heapsip run` finds allocation sites with any allocator",
                inspection->pid, cause->message);
        if (attempt == ATTEMPTS)
            return hs_fail(error,
                           "process %d: no sound copy in %d tries: %s. Its heap may be corrupt; if it is only busy, or "
                           "was stopped inside malloc, let it run and try again",
                           inspection->pid, ATTEMPTS, cause->message);
        g_ptr_array_set_size(result->notes, 0);
        g_usleep(MICROSECONDS_BETWEEN_ATTEMPTS);
    }
}

static void note_unwalked(const struct hs_analysis *analysis)
{
    uint64_t bytes = analysis->roots->unwalked_bytes;
    if (bytes >= NOTABLE_BYTES && bytes > analysis->result->copied_bytes / 5)
        hs_holders_note(analysis->result,
                        "%s more is in mappings that belong to neither malloc nor libgc. It was searched for pointers, "
                        "but is in no row; `heapsip top --heap mmap` says who mapped it.",
                        hs_format_bytes((double)bytes).text);
    if (hs_loaded_symbol(analysis->images->libc, "GLIBC_2.42").end)
        hs_holders_note(analysis->result, "This glibc's thread caches are unknown to heapsip, and count as used.");
}

static bool analyse(struct inspection *inspection, const GRegex *site, GError **error)
{
    struct hs_analysis *analysis = &inspection->analysis;
    uint64_t blocks = analysis->heap->blocks->len;
    analysis->roots = hs_roots_find(analysis->heap, analysis->images);
    if (!hs_check_room("", blocks * SCAN_BYTES_PER_BLOCK, error) || !hs_analysis_scan(analysis, error))
        return name_process(inspection, error);
    analysis->heap->snapshot = NULL;
    g_clear_pointer(&inspection->snapshot, hs_snapshot_free);
    uint64_t edge_bytes = analysis->graph.first[analysis->graph.node_count] * sizeof *analysis->graph.targets;
    if (!hs_check_room("", blocks * WORK_BYTES_PER_BLOCK + edge_bytes, error))
        return name_process(inspection, error);
    hs_analysis_retain(analysis);
    g_autoptr(GHashTable) site_of = hs_analysis_trace_sites(analysis, &inspection->samples, site);
    hs_analysis_fold_tree(analysis, site_of);
    note_unwalked(analysis);
    hs_holders_finish(analysis->result);
    return true;
}

struct hs_holders *hs_holders_of_process(int pid, const GRegex *site, GError **error)
{
    pid = (int)hs_task_status(pid, "Tgid") ?: pid;
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", pid), *name = NULL;
    g_autofree char *subject =
        g_strdup_printf("%s (pid %d)", g_file_get_contents(path, &name, NULL, NULL) ? g_strchomp(name) : "", pid);
    g_autoptr(hs_holders) result = hs_holders_new(subject);
    g_autoptr(GPtrArray) labels = g_ptr_array_new(), holders = g_ptr_array_new();
    struct inspection inspection = {.pid = pid, .analysis = {.result = result, .labels = labels, .holders = holders}};
    bool done =
        look_first(&inspection, site, error) && find_blocks(&inspection, error) && analyse(&inspection, site, error);

    struct hs_analysis *analysis = &inspection.analysis;
    g_free(analysis->owner);
    hs_dominators_clear(&analysis->dominators);
    hs_digraph_clear(&analysis->graph);
    g_clear_pointer(&analysis->roots, hs_roots_free);
    drop_snapshot(&inspection);
    return done ? g_steal_pointer(&result) : NULL;
}
