#include "exporter/holders/process/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/proc/pause.h"
#include "exporter/proc/room.h"

/* Bits of /proc/PID/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)

enum { PAGEMAP_BATCH = 1 << 13, SLICE_BYTES = 4 << 20, SPARE_BYTES = 32 << 20, MAX_COPIERS = 4 };

static int open_task_file(pid_t task, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", task, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void add_page(struct hs_snapshot *snapshot, uint64_t address, bool copy_on_write)
{
    GArray *runs = snapshot->runs;
    struct hs_run *last = runs->len ? &g_array_index(runs, struct hs_run, runs->len - 1) : NULL;
    if (last && last->range.end == address && last->copy_on_write == copy_on_write) {
        last->range.end += HS_PAGE;
    } else {
        struct hs_run run = {{address, address + HS_PAGE}, NULL, copy_on_write};
        g_array_append_val(runs, run);
    }
    snapshot->copied += HS_PAGE;
}

static void list_pages(struct hs_snapshot *snapshot, int pagemap, struct hs_area range, struct hs_pause *pause)
{
    uint64_t entries[PAGEMAP_BATCH];
    for (uint64_t address = range.start; address < range.end;) {
        size_t wanted = MIN(sizeof entries, (range.end - address) / HS_PAGE * sizeof *entries);
        ssize_t got = pread(pagemap, entries, wanted, (off_t)(address / HS_PAGE * sizeof *entries));
        if (got <= 0)
            return;
        for (size_t i = 0; i < (size_t)got / sizeof *entries; i++, address += HS_PAGE)
            if (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED) && !(entries[i] & PAGE_OF_FILE))
                add_page(snapshot, address, !(entries[i] & PAGE_EXCLUSIVE));
        if (pause && wanted == sizeof entries)
            hs_pause_extend(pause);
    }
}

/* Reading a page that was never touched would cost the process page tables, and us the time. */
static bool plan(struct hs_snapshot *snapshot, struct hs_pause *pause, GError **error)
{
    g_clear_pointer(&snapshot->regions, g_array_unref);
    g_array_set_size(snapshot->runs, 0);
    snapshot->copied = 0;
    snapshot->regions = hs_regions_read(snapshot->task, error);
    if (!snapshot->regions)
        return false;
    int pagemap = open_task_file(snapshot->task, "pagemap");
    if (pagemap < 0)
        return hs_fail_access(error, snapshot->pid, errno);
    for (guint i = 0; i < snapshot->regions->len; i++) {
        const struct hs_region *region = &g_array_index(snapshot->regions, struct hs_region, i);
        if (region->readable && !region->shared && !g_str_has_prefix(region->path, "[v"))
            list_pages(snapshot, pagemap, region->range, pause);
    }
    close(pagemap);
    return true;
}

/* Takes the page faults now, so that the process does not wait for them. */
static bool prepare_pool(struct hs_snapshot *snapshot, GError **error)
{
    size_t size = snapshot->copied + snapshot->copied / 4 / HS_PAGE * HS_PAGE + SPARE_BYTES;
    if (!hs_check_room("", size + snapshot->copied / 4, error)) {
        g_prefix_error(error, "process %d was not paused: ", snapshot->pid);
        return false;
    }
    char *pool = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pool == MAP_FAILED)
        return hs_fail(error, "process %d was not paused: its copy needs %s of memory: %s; see `ulimit -v`",
                       snapshot->pid, hs_format_bytes((double)size).text, g_strerror(errno));
    snapshot->pool = pool;
    snapshot->pool_size = size;
    madvise(pool, size, MADV_HUGEPAGE);
    madvise(pool, size, MADV_DONTFORK);
    for (size_t done = 0; done < snapshot->copied;) {
        pool[done] = 0;
        done += HS_PAGE;
        hs_progress("Making room", done, snapshot->copied);
    }
    return true;
}

struct copy {
    struct hs_snapshot *snapshot;
    struct hs_pause *pause;
    int memory;
    GArray *slices; /* struct hs_run */
    atomic_uint next;
    atomic_int failure;
};

/* process_vm_readv is twice as fast as /proc/PID/mem, but pins the pages, which makes the process take its own copy of
 * those that it shares after a fork. */
static void copy_slice(struct copy *copy, struct hs_run slice)
{
    size_t size = slice.range.end - slice.range.start;
    if (!slice.copy_on_write && hs_read_process(copy->snapshot->task, slice.range.start, slice.words, size))
        return;
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(copy->memory, (char *)slice.words + done, size - done, (off_t)(slice.range.start + done));
        if (got == 0 || (got < 0 && errno != EIO)) {
            copy->failure = got ? errno : ESRCH;
            return;
        }
        done += got > 0 ? (size_t)got : HS_PAGE; /* a guard page or a device's stays zero */
    }
}

static void *copy_slices(void *argument)
{
    struct copy *copy = argument;
    for (guint index; !copy->failure && (index = copy->next++) < copy->slices->len;) {
        struct hs_run slice = g_array_index(copy->slices, struct hs_run, index);
        copy_slice(copy, slice);
        if (index % 16 == 0)
            hs_pause_extend(copy->pause);
    }
    return NULL;
}

static GArray *lay_out(struct hs_snapshot *snapshot)
{
    GArray *slices = g_array_new(false, false, sizeof(struct hs_run));
    uint64_t *next = snapshot->pool;
    for (guint i = 0; i < snapshot->runs->len; i++) {
        struct hs_run *run = &g_array_index(snapshot->runs, struct hs_run, i);
        run->words = next;
        for (uint64_t start = run->range.start; start < run->range.end; start += SLICE_BYTES) {
            struct hs_run slice = {{start, MIN(start + SLICE_BYTES, run->range.end)}, next, run->copy_on_write};
            g_array_append_val(slices, slice);
            next += (slice.range.end - start) / HS_WORD;
        }
    }
    return slices;
}

static bool copy_pages(struct hs_snapshot *snapshot, struct hs_pause *pause, GError **error)
{
    int memory = open_task_file(snapshot->task, "mem");
    if (memory < 0)
        return hs_fail_access(error, snapshot->pid, errno);
    g_autoptr(GArray) slices = lay_out(snapshot);
    struct copy copy = {snapshot, pause, memory, slices, 0, 0};
    GThread *helpers[MAX_COPIERS] = {0};
    size_t copiers = MIN(MIN(g_get_num_processors(), MAX_COPIERS), snapshot->copied / SLICE_BYTES / 2);
    for (size_t i = 1; i < copiers; i++)
        helpers[i] = g_thread_try_new("copy", copy_slices, &copy, NULL);
    copy_slices(&copy);
    for (size_t i = 1; i < copiers; i++)
        if (helpers[i])
            g_thread_join(helpers[i]);
    close(memory);
    return !copy.failure || hs_fail_access(error, snapshot->pid, copy.failure);
}

static void name_threads(struct hs_snapshot *snapshot)
{
    for (guint i = 0; i < snapshot->threads->len; i++) {
        struct hs_thread *thread = &g_array_index(snapshot->threads, struct hs_thread, i);
        g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/comm", snapshot->pid, thread->id), *name = NULL;
        if (g_file_get_contents(path, &name, NULL, NULL))
            g_strlcpy(thread->name, g_strchomp(name), sizeof thread->name);
    }
}

static bool fill(struct hs_snapshot *snapshot, struct hs_area allocator, GError **error)
{
    struct hs_pause pause = {0};
    if (!plan(snapshot, NULL, error) || !prepare_pool(snapshot, error) ||
        !hs_pause_begin(&pause, snapshot->pid, allocator, snapshot->threads, error))
        return false;
    snapshot->task = g_array_index(snapshot->threads, struct hs_thread, 0).id;
    bool done = plan(snapshot, &pause, error);
    snapshot->outgrown = snapshot->copied > snapshot->pool_size;
    done = done && (snapshot->outgrown || copy_pages(snapshot, &pause, error));
    bool held = hs_pause_end(&pause);
    snapshot->pause_seconds = pause.seconds;
    if (done && !held)
        return hs_fail(error, "process %d: it ended, or the copy stalled and it was let go; try again", snapshot->pid);
    name_threads(snapshot);
    return done;
}

struct hs_snapshot *hs_snapshot_take(pid_t pid, struct hs_area allocator, GError **error)
{
    struct hs_snapshot *snapshot = g_new0(struct hs_snapshot, 1);
    snapshot->pid = pid;
    snapshot->task = hs_living_task(pid) ?: pid;
    snapshot->runs = g_array_new(false, false, sizeof(struct hs_run));
    snapshot->threads = g_array_new(false, true, sizeof(struct hs_thread));
    if (!fill(snapshot, allocator, error))
        g_clear_pointer(&snapshot, hs_snapshot_free);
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

bool hs_read_process(pid_t task, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {GSIZE_TO_POINTER(address), size};
    return process_vm_readv(task, &here, 1, &there, 1, 0) == (ssize_t)size;
}
