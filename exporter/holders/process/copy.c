#include "exporter/holders/process/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "exporter/base/kernel_file.h"
#include "exporter/base/text.h"
#include "exporter/proc/pages.h"
#include "exporter/proc/pause.h"

enum {
    SLICE_BYTES = 4 << 20, /* whole page tables, so that no two threads wait for the lock of one */
    MOST_SLICE_PAGES = SLICE_BYTES / 4096,
    SPARE_BYTES = 32 << 20,
    TRIAL_BYTES = 8 << 20,
    MOST_COPIERS = 8,
    MICROSECONDS_BETWEEN_BEATS = 100000,
};

/* The written pages of an aligned stretch of SLICE_BYTES. */
struct slice {
    struct hs_area range; /* from the first to the last */
    guint first_run;
};

struct copy {
    struct hs_snapshot *snapshot;
    struct hs_allowance *allowance;
    pid_t task;
    struct hs_pause pause;
    int memory, pagemap;
    GArray *slices;
    atomic_uint next;
    atomic_int failure; /* an errno */
    _Atomic int64_t last_beat;
};

/* Pieces to be read with one call. */
struct batch {
    struct iovec here[MOST_SLICE_PAGES], there[MOST_SLICE_PAGES];
    size_t count, bytes;
};

static bool is_overdue(const struct copy *copy)
{
    return copy->pause.began && copy->pause.longest &&
           g_get_monotonic_time() - copy->pause.began > copy->pause.longest - 1000;
}

static bool may_go_on(void *context)
{
    struct copy *copy = context;
    int64_t now = g_get_monotonic_time();
    if (copy->pause.began && now - copy->last_beat > MICROSECONDS_BETWEEN_BEATS) {
        copy->last_beat = now;
        hs_pause_extend(&copy->pause);
    }
    if (is_overdue(copy))
        copy->failure = ETIMEDOUT;
    return !copy->failure;
}

static void read_without_pinning(struct copy *copy, struct iovec here, uint64_t address)
{
    for (size_t done = 0; done < here.iov_len;) {
        ssize_t got = pread(copy->memory, (char *)here.iov_base + done, here.iov_len - done, (off_t)(address + done));
        if (got == 0 || (got < 0 && errno != EIO)) {
            copy->failure = got ? errno : ESRCH;
            return;
        }
        done += got > 0 ? (size_t)got : HS_PAGE; /* a guard page or a device's stays zero */
    }
}

/* process_vm_readv is twice as fast as /proc/PID/mem, but pins the pages, which makes the process take its own copy of
 * those that it shares after a fork. */
static void copy_slice(struct copy *copy, struct slice slice)
{
    uint64_t entries[MOST_SLICE_PAGES] = {0};
    hs_pagemap_read(copy->pagemap, slice.range, entries);
    struct batch batch;
    batch.count = batch.bytes = 0;
    const GArray *runs = copy->snapshot->runs;
    for (guint i = slice.first_run; i < runs->len; i++) {
        struct hs_run run = g_array_index(runs, struct hs_run, i);
        uint64_t limit = MIN(run.range.end, slice.range.end);
        for (uint64_t start = MAX(run.range.start, slice.range.start), end; start < limit; start = end) {
            const uint64_t *entry = &entries[(start - slice.range.start) / HS_PAGE];
            bool exclusive = hs_page_is_exclusive(*entry);
            for (end = start + HS_PAGE; end < limit && hs_page_is_exclusive(*++entry) == exclusive;)
                end += HS_PAGE;
            struct iovec here = {(char *)run.words + (start - run.range.start), end - start};
            if (exclusive) {
                batch.there[batch.count] = (struct iovec){GSIZE_TO_POINTER(start), end - start};
                batch.here[batch.count++] = here;
                batch.bytes += end - start;
            } else {
                read_without_pinning(copy, here, start);
            }
        }
        if (run.range.end >= slice.range.end)
            break;
    }
    if (process_vm_readv(copy->task, batch.here, batch.count, batch.there, batch.count, 0) != (ssize_t)batch.bytes)
        for (size_t i = 0; i < batch.count; i++)
            read_without_pinning(copy, batch.here[i], (uintptr_t)batch.there[i].iov_base);
}

static void *copy_slices(void *argument)
{
    struct copy *copy = argument;
    for (guint index; (index = copy->next++) < copy->slices->len && may_go_on(copy);)
        copy_slice(copy, g_array_index(copy->slices, struct slice, index));
    return NULL;
}

/* Gives each of the first `bytes` of written pages its place in the pool. */
static void lay_out(struct copy *copy, const struct hs_pages *pages, uint64_t bytes)
{
    struct hs_snapshot *snapshot = copy->snapshot;
    g_array_set_size(snapshot->runs, 0);
    g_array_set_size(copy->slices, 0);
    copy->next = 0;
    snapshot->copied = 0;
    for (guint i = 0; i < pages->written->len && snapshot->copied < bytes; i++) {
        struct hs_run run = {g_array_index(pages->written, struct hs_area, i),
                             (uint64_t *)snapshot->pool + snapshot->copied / HS_WORD};
        run.range.end = MIN(run.range.end, run.range.start + bytes - snapshot->copied);
        snapshot->copied += run.range.end - run.range.start;
        g_array_append_val(snapshot->runs, run);
        for (uint64_t start = run.range.start, end; start < run.range.end; start = end) {
            end = MIN((start / SLICE_BYTES + 1) * SLICE_BYTES, run.range.end);
            struct slice slice = {{start, end}, i}, *all = (struct slice *)copy->slices->data;
            if (copy->slices->len && all[copy->slices->len - 1].range.start / SLICE_BYTES == start / SLICE_BYTES)
                all[copy->slices->len - 1].range.end = end;
            else
                g_array_append_val(copy->slices, slice);
        }
    }
}

static size_t count_copiers(uint64_t bytes)
{
    cpu_set_t allowed;
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : MOST_COPIERS;
    return CLAMP(bytes / SLICE_BYTES / 2, 1, MIN(cores, MOST_COPIERS));
}

static int open_task_file(pid_t task, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", task, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void copy_pages(struct copy *copy, size_t copiers)
{
    copy->memory = open_task_file(copy->task, "mem");
    if (copy->memory < 0) {
        copy->failure = errno;
        return;
    }
    copy->pagemap = open_task_file(copy->task, "pagemap");
    GThread *helpers[MOST_COPIERS] = {0};
    for (size_t i = 1; i < copiers; i++)
        helpers[i] = g_thread_try_new("copy", copy_slices, copy, NULL);
    copy_slices(copy);
    for (size_t i = 1; i < copiers; i++)
        if (helpers[i])
            g_thread_join(helpers[i]);
    close(copy->memory);
    if (copy->pagemap >= 0)
        close(copy->pagemap);
}

static bool map_pool(struct copy *copy, uint64_t bytes, GError **error)
{
    /* A quarter more is for the analysis. The spare pages cost nothing unless the process grows into them. */
    if (!hs_allowance_check_room(copy->allowance, bytes + bytes / 2, error))
        return false;
    size_t size = MIN(bytes + bytes / 4 + SPARE_BYTES, MAX(hs_allowance_room(copy->allowance), bytes));
    char *pool = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pool == MAP_FAILED)
        return hs_fail(error, "its copy needs %s of memory: %s; see `ulimit -v`", hs_format_bytes((double)size).text,
                       g_strerror(errno));
    copy->snapshot->pool = pool;
    copy->snapshot->pool_size = size;
    if (bytes > SPARE_BYTES)
        madvise(pool, size, MADV_HUGEPAGE);
    madvise(pool, size, MADV_DONTFORK);
    return true;
}

/* Takes the page faults now, so that the process does not wait for them. */
static void touch_pool(char *pool, uint64_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        pool[done] = 0;
        done += HS_PAGE;
        hs_progress("Making room", done, bytes);
    }
}

static double thread_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Times a trial copy while the process runs, and supposes that the real one will have all cores to itself. */
static bool check_time(struct copy *copy, const struct hs_pages *pages, GError **error)
{
    const struct hs_allowance *allowance = copy->allowance;
    if (!allowance->limits.longest_pause)
        return true;
    lay_out(copy, pages, TRIAL_BYTES);
    touch_pool(copy->snapshot->pool, copy->snapshot->copied);
    double start = thread_seconds(), left = allowance->limits.longest_pause - allowance->paused;
    copy_pages(copy, 1);
    double seconds = (thread_seconds() - start) * (double)pages->bytes / (double)MAX(copy->snapshot->copied, 1) /
                     (double)count_copiers(pages->bytes);
    copy->failure = 0;
    copy->pause.longest = MAX((int64_t)(MIN(left, G_MAXINT) * G_USEC_PER_SEC), 1);
    return seconds < left || hs_fail(error, "to copy its %s would take about %s, and it may be paused for only %s",
                                     hs_format_bytes((double)pages->bytes).text, hs_format_seconds(seconds).text,
                                     hs_format_seconds(MAX(left, 0)).text);
}

static void name_threads(struct hs_snapshot *snapshot)
{
    for (guint i = 0; i < snapshot->threads->len; i++) {
        struct hs_thread *thread = &g_array_index(snapshot->threads, struct hs_thread, i);
        g_autofree char *name = hs_kernel_text("/proc/%d/task/%d/comm", snapshot->pid, thread->id);
        g_strlcpy(thread->name, g_strchomp(name), sizeof thread->name);
    }
}

static bool copy_paused(struct copy *copy, const struct hs_pages *earlier, GError **error)
{
    struct hs_snapshot *snapshot = copy->snapshot;
    copy->task = g_array_index(snapshot->threads, struct hs_thread, 0).id;
    g_auto(hs_pages) pages = {0};
    bool listed = hs_pages_list(&pages, &(struct hs_listing){copy->task, earlier, may_go_on, copy}, error);
    if (listed) {
        lay_out(copy, &pages, pages.bytes <= snapshot->pool_size ? pages.bytes : 0);
        copy_pages(copy, count_copiers(snapshot->copied));
    }
    bool held = hs_pause_end(&copy->pause);
    copy->allowance->paused += copy->pause.seconds;
    copy->allowance->pauses++;
    snapshot->regions = g_steal_pointer(&pages.regions);
    if (!listed)
        return false;
    if (copy->failure == ETIMEDOUT || (!held && is_overdue(copy)))
        return hs_fail(error, "process %d was let go before its %s were copied: it may be paused for only %s",
                       snapshot->pid, hs_format_bytes((double)earlier->bytes).text,
                       hs_format_seconds(copy->allowance->limits.longest_pause).text);
    if (copy->failure)
        return hs_fail_access(error, snapshot->pid, copy->failure);
    return held ||
           hs_fail(error, "process %d: it ended, or the copy stalled and it was let go; try again", snapshot->pid);
}

static bool fill(struct copy *copy, struct hs_area allocator, GError **error)
{
    struct hs_snapshot *snapshot = copy->snapshot;
    g_auto(hs_pages) pages = {0};
    if (!hs_pages_list(&pages, &(struct hs_listing){.task = copy->task}, error))
        return false;
    if (!map_pool(copy, pages.bytes, error) || !check_time(copy, &pages, error)) {
        g_prefix_error(error, "process %d was not paused%s: ", snapshot->pid, copy->allowance->pauses ? " again" : "");
        return false;
    }
    touch_pool(snapshot->pool, pages.bytes);
    return hs_pause_begin(&copy->pause, snapshot->pid, allocator, snapshot->threads, error) &&
           copy_paused(copy, &pages, error);
}

struct hs_snapshot *hs_snapshot_take(pid_t pid, struct hs_area allocator, struct hs_allowance *allowance,
                                     GError **error)
{
    g_autoptr(GArray) slices = g_array_new(false, false, sizeof(struct slice));
    struct copy copy = {
        .snapshot = hs_snapshot_new(pid), .allowance = allowance, .task = hs_living_task(pid) ?: pid, .slices = slices};
    if (fill(&copy, allocator, error))
        name_threads(copy.snapshot);
    else
        g_clear_pointer(&copy.snapshot, hs_snapshot_free);
    return copy.snapshot;
}
