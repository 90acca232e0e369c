#include "exporter/holders/live/capture.h"

#include <errno.h>
#include <unistd.h>

#include "exporter/base/kernel_file.h"
#include "exporter/holders/heaps/allocators.h"
#include "exporter/holders/process/copy.h"
#include "exporter/holders/process/watchdog.h"
#include "exporter/ledger/inspect.h"
#include "exporter/proc/confined.h"

enum { ATTEMPTS = 4, MICROSECONDS_BETWEEN_ATTEMPTS = 100000, LEAST_BYTES_PER_BLOCK = 28 };

struct inspection {
    struct hs_capture *capture;
    pid_t pid;
    struct hs_area allocator_code;
    bool profiled;
};

bool hs_capture_fail(const struct hs_capture *capture, GError **error)
{
    if (error && *error && (*error)->code == HS_ERROR_USAGE) {
        g_autofree char *cause = (*error)->message;
        (*error)->message = g_strconcat(
            cause, ", so its heap cannot be walked; `heapsip run` finds allocation sites with any allocator", NULL);
    }
    if (error && *error)
        (*error)->code = HS_ERROR_FAILED;
    g_prefix_error(error, "%s: ", capture->origin);
    return false;
}

void hs_capture_start_heap(struct hs_capture *capture)
{
    capture->heap = hs_heap_new(capture->snapshot, capture->images);
    capture->heap->most_blocks =
        (uint32_t)MIN(hs_allowance_room(&capture->allowance) / LEAST_BYTES_PER_BLOCK, capture->heap->most_blocks);
}

/* All that can be refused without a pause. */
static bool look_first(struct inspection *inspection, bool needs_samples, GError **error)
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
    bool known = hs_check_allocators(images, error) || hs_capture_fail(inspection->capture, error);
    if (known)
        inspection->allocator_code = hs_allocator_code(images);
    for (guint i = 0; i < images->all->len; i++)
        inspection->profiled |= hs_loaded_at(images, i)->is_profiler;
    hs_images_free(images);
    if (known && needs_samples && !inspection->profiled)
        return hs_fail(error, "process %d: only samples tell allocation sites; start it with `heapsip run`",
                       inspection->pid);
    return known;
}

static void drop_snapshot(struct hs_capture *capture)
{
    g_clear_pointer(&capture->heap, hs_heap_free);
    g_clear_pointer(&capture->images, hs_images_free);
    g_clear_pointer(&capture->snapshot, hs_snapshot_free);
    g_clear_pointer(&capture->profile, hs_profile_free);
    g_clear_pointer(&capture->sample_addresses, g_free);
}

/* A sample that is live now and older than the pause is of the block that was at its address then. */
static void read_samples(struct inspection *inspection)
{
    int64_t resumed = g_get_real_time() * 1000;
    g_autoptr(GError) cause = NULL;
    struct hs_capture *capture = inspection->capture;
    hs_confined_limit_grants(hs_allowance_room(&capture->allowance));
    capture->profile = hs_inspect_process(inspection->pid, &capture->sample_addresses, &cause);
    hs_confined_limit_grants(UINT64_MAX);
    if (!capture->profile) {
        hs_holders_note(capture->result, "Allocation sites are unknown: %s", cause->message);
        return;
    }
    int64_t age = resumed - hs_profile_fact_number(capture->profile, "started", 0);
    for (uint32_t i = 0; i < capture->profile->sample_count; i++)
        if (capture->profile->samples[i].born > age)
            capture->sample_addresses[i] = 0;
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
    struct hs_capture *capture = inspection->capture;
    struct hs_snapshot *snapshot = capture->snapshot;
    if (snapshot->runs->len == 0)
        return hs_fail(error, "it grows faster than room can be made for its copy");
    const struct hs_thread *busy = thread_in_allocator(snapshot);
    if (busy && !last_chance)
        return hs_fail(error, "thread %d is inside malloc", busy->id);
    capture->images = hs_images_open(hs_living_task(inspection->pid) ?: inspection->pid, snapshot->regions);
    if (!capture->images->libc)
        return hs_fail_usage(error, "it ended, or began another program, before its symbols were read");
    hs_capture_start_heap(capture);
    if (!hs_walk_heaps(capture->heap, error) || capture->heap->overflowed)
        return false;
    if (busy)
        hs_holders_note(capture->result,
                        "Thread %d stayed inside malloc or free; blocks that it was moving may show as unreachable.",
                        busy->id);
    return true;
}

static bool find_blocks(struct inspection *inspection, GError **error)
{
    struct hs_capture *capture = inspection->capture;
    struct hs_holders *result = capture->result;
    for (int attempt = 1;; attempt++) {
        hs_watchdog_stop(); /* the copy knows its size */
        capture->snapshot = hs_snapshot_take(inspection->pid, inspection->allocator_code, &capture->allowance, error);
        if (!capture->snapshot)
            return false;
        hs_allowance_enforce(&capture->allowance);
        result->pauses = capture->allowance.pauses;
        result->pause_seconds = capture->allowance.paused;
        result->copied_bytes = capture->snapshot->copied;
        if (inspection->profiled)
            read_samples(inspection);
        g_autoptr(GError) cause = NULL;
        if (walk(inspection, attempt == ATTEMPTS, &cause))
            return true;
        if (capture->heap && capture->heap->overflowed)
            return hs_fail(error, "process %d: it has more than %u blocks, and there is no room for their graph",
                           inspection->pid, capture->heap->most_blocks);
        drop_snapshot(capture);
        if (cause->code == HS_ERROR_USAGE) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return hs_capture_fail(capture, error);
        }
        if (attempt == ATTEMPTS)
            return hs_fail(error,
                           "process %d: no sound copy in %d tries: %s. Its heap may be corrupt; if it is only busy, or "
                           "was stopped inside malloc, let it run and try again",
                           inspection->pid, ATTEMPTS, cause->message);
        g_ptr_array_set_size(result->notes, 0);
        g_usleep(MICROSECONDS_BETWEEN_ATTEMPTS);
    }
}

struct hs_capture *hs_capture_process(int pid, struct hs_scan_limits limits, bool needs_samples, GError **error)
{
    pid = (int)hs_task_status(pid, "Tgid") ?: pid;
    g_autofree char *name = hs_kernel_text("/proc/%d/comm", pid);
    g_autofree char *subject = g_strdup_printf("%s (pid %d)", g_strchomp(name), pid);
    g_autoptr(hs_capture) capture = g_new0(struct hs_capture, 1);
    capture->origin = g_strdup_printf("process %d", pid);
    capture->result = hs_holders_new(subject);
    capture->allowance = hs_allowance_new(limits);
    hs_allowance_enforce(&capture->allowance);
    struct inspection inspection = {.capture = capture, .pid = pid};
    return look_first(&inspection, needs_samples, error) && find_blocks(&inspection, error) ? g_steal_pointer(&capture)
                                                                                            : NULL;
}

void hs_capture_free(struct hs_capture *capture)
{
    hs_watchdog_stop();
    drop_snapshot(capture);
    g_clear_pointer(&capture->result, hs_holders_free);
    g_clear_pointer(&capture->core, hs_core_free);
    g_free(capture->origin);
    g_free(capture);
}
