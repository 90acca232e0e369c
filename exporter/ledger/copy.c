#include "exporter/ledger/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "exporter/base/clock.h"
#include "exporter/proc/maps.h"
#include "exporter/proc/pids.h"

enum { TRIES = 3, CHUNK_SAMPLES = 256, MAX_TEXT_LENGTH = 8192 };

/* Sums stay below this, so that no reader of a profile overflows. */
#define MAX_TOTAL (UINT64_C(1) << 61)
#define MAX_OFFSET (UINT64_C(1) << 40)
#define NO_STACK UINT32_MAX

static const struct {
    size_t size, most;
} records[HS_REGION_COUNT] = {
    [HS_REGION_TEXT] = {1, HS_MAX_TEXT_BYTES},
    [HS_REGION_MODULES] = {sizeof(struct hs_ledger_module), HS_MAX_MODULES},
    [HS_REGION_CELLS] = {sizeof(union hs_ledger_cell), HS_MAX_CELLS},
    [HS_REGION_SAMPLES] = {sizeof(struct hs_ledger_sample), HS_MAX_SAMPLES},
};

static bool read_exactly(int descriptor, void *bytes, size_t size, uint64_t offset, GError **error)
{
    ssize_t got = pread(descriptor, bytes, size, (off_t)offset);
    __atomic_thread_fence(__ATOMIC_ACQUIRE); /* a system call does not keep later reads from overtaking this one */
    if (got < 0)
        return hs_fail(error, "%s", g_strerror(errno));
    return (size_t)got == size || hs_fail(error, "the ledger is cut short");
}

bool hs_ledger_read_header(int descriptor, struct hs_ledger_header *header, GError **error)
{
    if (!read_exactly(descriptor, header, sizeof *header, 0, error))
        return false;
    if (header->magic != HS_LEDGER_MAGIC)
        return hs_fail(error, "not a ledger");
    if (header->version != HS_LEDGER_VERSION) {
        g_set_error(error, HS_ERROR, HS_LEDGER_OTHER_VERSION, "the ledger has version %u, but this heapsip reads %u",
                    header->version, HS_LEDGER_VERSION);
        return false;
    }
    for (size_t kind = 0; kind < HS_REGION_COUNT; kind++) {
        const struct hs_ledger_region *region = &header->regions[kind];
        if (region->offset > MAX_OFFSET || region->used > region->capacity ||
            region->used / records[kind].size > records[kind].most)
            return hs_fail(error, "the ledger is damaged: region %zu is out of bounds", kind);
    }
    return true;
}

static size_t count_records(const struct hs_ledger_header *header, enum hs_region_kind kind)
{
    return header->regions[kind].used / records[kind].size;
}

static bool read_region(int descriptor, const struct hs_ledger_header *header, enum hs_region_kind kind, GArray *into,
                        GError **error)
{
    g_array_set_size(into, count_records(header, kind));
    return into->len == 0 ||
           read_exactly(descriptor, into->data, into->len * records[kind].size, header->regions[kind].offset, error);
}

static bool read_names(int descriptor, struct hs_ledger_copy *copy, GError **error)
{
    /* The host writes a text before whatever refers to it, so text is read last. */
    if (!hs_ledger_read_header(descriptor, &copy->header, error) ||
        !read_region(descriptor, &copy->header, HS_REGION_MODULES, copy->modules, error) ||
        !hs_ledger_read_header(descriptor, &copy->header, error) ||
        !read_region(descriptor, &copy->header, HS_REGION_TEXT, copy->text, error))
        return false;
    size_t length = 0;
    for (guint i = 0; i < copy->text->len; i++) {
        if (length == MAX_TEXT_LENGTH)
            copy->text->data[i] = '\0';
        length = copy->text->data[i] ? length + 1 : 0;
    }
    return true;
}

static struct hs_ledger_copy *new_copy(void)
{
    struct hs_ledger_copy *copy = g_aligned_alloc0(1, sizeof *copy, _Alignof(struct hs_ledger_copy));
    copy->read_at = hs_now();
    copy->text = g_array_new(true, false, 1);
    copy->modules = g_array_new(false, false, sizeof(struct hs_ledger_module));
    copy->frames = g_array_new(false, false, sizeof(uint64_t));
    copy->stacks = g_array_new(false, true, sizeof(struct hs_stack_copy));
    copy->samples = g_array_new(false, false, sizeof(struct hs_ledger_sample));
    return copy;
}

void hs_ledger_copy_free(struct hs_ledger_copy *copy)
{
    if (!copy)
        return;
    g_array_unref(copy->text);
    g_array_unref(copy->modules);
    g_array_unref(copy->frames);
    g_array_unref(copy->stacks);
    g_array_unref(copy->samples);
    g_aligned_free(copy);
}

struct hs_ledger_copy *hs_ledger_read_names(int descriptor, GError **error)
{
    g_autoptr(hs_ledger_copy) copy = new_copy();
    return read_names(descriptor, copy, error) ? g_steal_pointer(&copy) : NULL;
}

/* A copy by the kernel has no order of its own, so "before" and "after" are whole reads around the one that counts. */
static bool read_samples(int descriptor, const struct hs_ledger_header *header, enum hs_mark_kind moment,
                         GArray *samples, GError **error)
{
    struct hs_ledger_sample reads[3 * CHUNK_SAMPLES];
    const struct hs_ledger_sample *before = reads, *during = before + CHUNK_SAMPLES, *after = during + CHUNK_SAMPLES;
    size_t all = count_records(header, HS_REGION_SAMPLES);
    uint64_t total = 0;
    g_array_set_size(samples, 0);
    for (size_t first = 1; first < all; first += CHUNK_SAMPLES) {
        size_t count = MIN(CHUNK_SAMPLES, all - first);
        uint64_t offset = header->regions[HS_REGION_SAMPLES].offset + first * sizeof *reads;
        for (size_t pass = 0; pass < 3; pass++)
            if (!read_exactly(descriptor, reads + pass * CHUNK_SAMPLES, count * sizeof *reads, offset, error))
                return false;
        for (size_t i = 0; i < count; i++) {
            const struct hs_ledger_sample *sample = &during[i];
            bool whole = sample->serial && before[i].serial == sample->serial && after[i].serial == sample->serial;
            bool live = moment == HS_NOW
                            ? sample->death == 0
                            : hs_sample_live_at(sample->serial, sample->death, header->marks[moment].serial);
            if (whole && live && sample->size <= MAX_TOTAL && sample->weight < MAX_TOTAL - total) {
                total += sample->weight;
                g_array_append_vals(samples, sample, 1);
            }
        }
    }
    return true;
}

/* A scan takes time. If large blocks came and went meanwhile, it may have seen a total that never was. */
static bool agrees_with_counters(const GArray *samples, const struct hs_ledger_header *before,
                                 const struct hs_ledger_header *after)
{
    double total = 0;
    for (guint i = 0; i < samples->len; i++)
        total += (double)g_array_index(samples, struct hs_ledger_sample, i).weight;
    double first = (double)before->live_bytes[0] + (double)before->live_bytes[1];
    double last = (double)after->live_bytes[0] + (double)after->live_bytes[1];
    return total >= 0.99 * MIN(first, last) && total <= 1.01 * MAX(first, last);
}

static bool is_failure_whole(const struct hs_ledger_header *header)
{
    return !header->failed_pair || header->failed_pair == hs_failed_pair(header->failed_size, header->failed_stack);
}

static bool read_moment(int descriptor, enum hs_mark_kind moment, struct hs_ledger_copy *copy, GError **error)
{
    for (int try = 0; try < TRIES; try++) {
        struct hs_ledger_header before;
        if (!hs_ledger_read_header(descriptor, &before, error) ||
            !read_samples(descriptor, &before, moment, copy->samples, error) ||
            !hs_ledger_read_header(descriptor, &copy->header, error))
            return false;
        if (moment == HS_NOW ? agrees_with_counters(copy->samples, &before, &copy->header)
                             : before.marks[moment].serial == copy->header.marks[moment].serial)
            return true;
    }
    if (moment != HS_NOW)
        g_set_error(error, HS_ERROR, HS_LEDGER_MOVED, "the ledger keeps changing");
    return moment == HS_NOW;
}

/* Uses up the links that it follows, so that forged stacks cannot share them and multiply the frames. */
static bool append_frames(GArray *cells, const struct hs_ledger_stack *stack, GArray *frames)
{
    uint64_t found[HS_MAX_DEPTH + HS_CELL_FRAMES];
    struct hs_ledger_link *links[HS_MAX_DEPTH / HS_CELL_FRAMES + 1];
    size_t link_count = 0;
    if (stack->depth > HS_MAX_DEPTH)
        return false;
    for (uint32_t next = stack->next; link_count * HS_CELL_FRAMES < stack->depth; link_count++) {
        if (next >= cells->len || g_array_index(cells, union hs_ledger_cell, next).link.kind != HS_CELL_LINK)
            return false;
        struct hs_ledger_link *link = links[link_count] = &g_array_index(cells, union hs_ledger_cell, next).link;
        for (size_t i = 0; i < link_count; i++)
            if (links[i] == link)
                return false;
        memcpy(found + link_count * HS_CELL_FRAMES, link->frames, sizeof link->frames);
        next = link->next;
    }
    if (hs_stack_check(found, stack->depth, stack->heap, stack->label) != stack->check)
        return false;
    while (link_count > 0)
        links[--link_count]->kind = HS_CELL_FREE;
    g_array_append_vals(frames, found, stack->depth);
    return true;
}

/* Gives each cell's index among the stacks, or NO_STACK. */
static uint32_t *copy_stacks(GArray *cells, struct hs_ledger_copy *copy)
{
    uint32_t *indexes = g_new(uint32_t, cells->len + 1);
    uint64_t bytes = 0, objects = 0;
    g_array_set_size(copy->stacks, HS_MAX_HEAPS);
    for (uint32_t heap = 0; heap < HS_MAX_HEAPS; heap++)
        g_array_index(copy->stacks, struct hs_stack_copy, heap).record.heap = heap;

    for (uint32_t cell = 0; cell < cells->len; cell++) {
        struct hs_stack_copy stack = {g_array_index(cells, union hs_ledger_cell, cell).stack, copy->frames->len};
        stack.record.allocated_bytes = MIN(stack.record.allocated_bytes, MAX_TOTAL - bytes);
        stack.record.allocated_objects = MIN(stack.record.allocated_objects, UINT64_MAX - objects);
        indexes[cell] = NO_STACK;
        if (cell < HS_FIRST_FREE_CELL) {
            stack.record.heap = cell;
            stack.record.depth = stack.record.flags = stack.record.label = stack.record.check = 0;
            g_array_index(copy->stacks, struct hs_stack_copy, cell) = stack;
            indexes[cell] = cell;
        } else if (stack.record.kind == HS_CELL_STACK && stack.record.heap < HS_MAX_HEAPS &&
                   append_frames(cells, &stack.record, copy->frames)) {
            indexes[cell] = copy->stacks->len;
            g_array_append_val(copy->stacks, stack);
        } else {
            continue;
        }
        bytes += stack.record.allocated_bytes;
        objects += stack.record.allocated_objects;
    }
    return indexes;
}

static uint32_t find_stack(const struct hs_ledger_copy *copy, const uint32_t *indexes, size_t cell_count, uint32_t cell,
                           uint32_t check)
{
    uint32_t index = cell < cell_count ? indexes[cell] : NO_STACK;
    return index != NO_STACK && g_array_index(copy->stacks, struct hs_stack_copy, index).record.check == check
               ? index
               : NO_STACK;
}

static int by_stack_and_age(gconstpointer left, gconstpointer right)
{
    const struct hs_ledger_sample *first = left, *second = right;
    if (first->stack != second->stack)
        return first->stack > second->stack ? 1 : -1;
    return (first->serial > second->serial) - (first->serial < second->serial);
}

static bool read_stacks(int descriptor, struct hs_ledger_copy *copy, GError **error)
{
    g_autoptr(GArray) cells = g_array_new(false, false, sizeof(union hs_ledger_cell));
    if (!read_region(descriptor, &copy->header, HS_REGION_CELLS, cells, error))
        return false;
    g_autofree uint32_t *indexes = copy_stacks(cells, copy);

    /* A stack is evicted only once its samples are freed, so a sample that has lost its stack is no longer live. */
    guint kept = 0;
    for (guint i = 0; i < copy->samples->len; i++) {
        struct hs_ledger_sample sample = g_array_index(copy->samples, struct hs_ledger_sample, i);
        sample.stack = find_stack(copy, indexes, cells->len, sample.stack, sample.stack_check);
        if (sample.stack != NO_STACK)
            g_array_index(copy->samples, struct hs_ledger_sample, kept++) = sample;
    }
    g_array_set_size(copy->samples, kept);
    g_array_sort(copy->samples, by_stack_and_age);

    uint64_t failed = copy->header.failed_stack;
    copy->failed_stack = find_stack(copy, indexes, cells->len, (uint32_t)failed, (uint32_t)(failed >> 32));
    if (copy->failed_stack == NO_STACK || !is_failure_whole(&copy->header))
        copy->failed_stack = HS_HEAP_MALLOC;
    return true;
}

struct hs_ledger_copy *hs_ledger_read(int descriptor, enum hs_mark_kind moment, GError **error)
{
    /* Each part is read after those that refer to it. */
    g_autoptr(hs_ledger_copy) copy = new_copy();
    if (!read_moment(descriptor, moment, copy, error) || !read_stacks(descriptor, copy, error))
        return NULL;
    struct hs_ledger_header at_the_moment = copy->header;
    if (!read_names(descriptor, copy, error))
        return NULL;
    copy->header = at_the_moment;
    return g_steal_pointer(&copy);
}

const char *hs_ledger_text(const struct hs_ledger_copy *copy, uint32_t offset)
{
    return offset > 0 && offset < copy->text->len ? copy->text->data + offset : "";
}

const char *hs_ledger_heap_name(const struct hs_ledger_copy *copy, uint32_t heap)
{
    if (heap == HS_HEAP_MALLOC || heap == HS_HEAP_MMAP)
        return heap == HS_HEAP_MALLOC ? "malloc" : "mmap";
    const char *name = hs_ledger_text(copy, copy->header.heap_names[heap]);
    return *name ? name : "unnamed";
}

/* In another time namespace, or after a reboot, the host's monotonic clock is not ours. */
int64_t hs_ledger_start(const struct hs_ledger_header *header)
{
    int64_t now = hs_now(), start = (int64_t)MIN(header->start_monotonic, MAX_TOTAL);
    bool same_namespace = !header->time_namespace || header->time_namespace == hs_namespace_of("self", "time");
    if (same_namespace && start <= now + (int64_t)HS_SECOND)
        return start;
    return now - MAX(g_get_real_time() * 1000 - (int64_t)MIN(header->start_realtime, MAX_TOTAL), 0);
}

uint64_t hs_ledger_interval(const struct hs_ledger_header *header)
{
    uint64_t elapsed = (uint64_t)MAX(hs_now() - hs_ledger_start(header), 0);
    return header->calm_interval && elapsed > header->widened_until ? header->calm_interval : header->interval;
}

static bool is_mapped_by_host(const struct hs_ledger_header *header)
{
    pid_t pid = hs_find_pid(header->pid_namespace, header->pid);
    g_autoptr(GArray) regions = pid ? hs_regions_read(pid, NULL) : NULL;
    g_autofree char *name = g_strdup_printf(".%016" PRIx64 HS_LEDGER_SUFFIX, header->id);
    for (guint i = 0; regions && i < regions->len; i++)
        if (strstr(g_array_index(regions, struct hs_region, i).path, name))
            return true;
    return false;
}

/* A beacon cannot be seen from another IPC namespace. From outside a container, its process can.
 * The lock can outlast a detach, in a child that was forked while the ledger was being made. */
bool hs_ledger_is_alive(int descriptor)
{
    bool is_locked = flock(descriptor, LOCK_SH | LOCK_NB) != 0;
    struct hs_ledger_header header = {0};
    if (pread(descriptor, &header, sizeof header, 0) < 0 || is_locked)
        return is_locked && !(header.flags & HS_LEDGER_DETACHED);
    if (header.beacon.size == 0)
        return false;
    struct shmid_ds status = {0};
    int segment = shmctl(header.beacon.segment, SHM_STAT_ANY, &status);
    return hs_beacon_is(&header.beacon, segment, status.shm_segsz, status.shm_ctime) ||
           (header.beacon.ipc_namespace != hs_namespace_of("self", "ipc") && is_mapped_by_host(&header));
}

bool hs_ledger_claim(int descriptor)
{
    struct flock claim = {.l_type = F_WRLCK, .l_len = 1};
    return fcntl(descriptor, F_OFD_SETLK, &claim) == 0;
}

bool hs_ledger_is_claimed(int descriptor)
{
    struct flock claim = {.l_type = F_RDLCK, .l_len = 1};
    return fcntl(descriptor, F_OFD_GETLK, &claim) == 0 && claim.l_type != F_UNLCK;
}

bool hs_ledger_has_heirs(int descriptor)
{
    struct flock heirs = {.l_type = F_WRLCK, .l_start = HS_HEIRS_BYTE, .l_len = 1};
    return fcntl(descriptor, F_OFD_GETLK, &heirs) == 0 && heirs.l_type != F_UNLCK;
}

static bool write_field(int descriptor, size_t offset, uint32_t value)
{
    return pwrite(descriptor, &value, sizeof value, (off_t)offset) == sizeof value;
}

void hs_ledger_watch_failures(int descriptor)
{
    write_field(descriptor, offsetof(struct hs_ledger_header, watch_failures), 1);
}

void hs_ledger_acknowledge_request(int descriptor, uint32_t requests)
{
    size_t offset = offsetof(struct hs_ledger_header, requests_taken);
    if (!write_field(descriptor, offset, requests))
        return;
    /* Only the kernel touches this mapping, so a cut file gives EFAULT and not SIGBUS. */
    char *page = mmap(NULL, HS_LEDGER_HEADER_BYTES, PROT_READ, MAP_SHARED, descriptor, 0);
    if (page == MAP_FAILED)
        return;
    syscall(SYS_futex, page + offset, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    munmap(page, HS_LEDGER_HEADER_BYTES);
}
