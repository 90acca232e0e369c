#include "exporter/launch/attach/changes.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "exporter/arch/borrow.h"
#include "exporter/proc/pause.h"
#include "exporter/proc/tracee.h"

enum { LARGEST_CHANGE = 1 << 20, SCANNED_STACK_BYTES = 32 * 1024 };

struct write {
    struct hs_attach_change change;
    uint8_t *bytes;
};

struct work {
    const struct hs_target *target;
    bool is_undoing;
    GArray *writes; /* struct write, in their order */
    guint done;
    GArray *regions;
};

/* Where a thread will go on: in its register, or on its stack while a signal's handler runs. */
struct counter {
    struct hs_thread *thread;
    uint64_t address; /* on the stack, or 0 */
    uint64_t value;
};

static struct write *write_at(const struct work *work, guint index)
{
    return &g_array_index(work->writes, struct write, index);
}

static void clear_write(void *write)
{
    g_free(((struct write *)write)->bytes);
}

static uint8_t *fetch(const struct work *work, uint64_t address, uint64_t size)
{
    g_autofree uint8_t *bytes = size <= LARGEST_CHANGE ? g_malloc(size + 1) : NULL;
    return bytes && hs_target_read(work->target, address, bytes, size) ? g_steal_pointer(&bytes) : NULL;
}

static bool fail_to_reach(const struct work *work, GError **error)
{
    if (!hs_target_is_there(work->target))
        return hs_fail_access(error, work->target->pid, ESRCH);
    return hs_fail(error, "process %d: cannot change its code through /proc/%d/mem; the kernel may forbid that",
                   work->target->pid, work->target->pid);
}

static bool add_write(struct work *work, const struct hs_attach_change *change, GError **error)
{
    if (work->is_undoing && !change->before)
        return true;
    g_autofree uint8_t *present = fetch(work, change->address, change->size);
    g_autofree uint8_t *wanted = fetch(work, work->is_undoing ? change->before : change->after, change->size);
    g_autofree uint8_t *expected = fetch(work, work->is_undoing ? change->after : change->before, change->size);
    if (!present || !wanted)
        return fail_to_reach(work, error);
    if (memcmp(present, wanted, change->size) == 0)
        return true;
    /* What another tool has put over our jump may lead to it. It stays, and forwards. */
    if (expected && memcmp(present, expected, change->size) != 0)
        return work->is_undoing ||
               hs_fail(error, "process %d: another tool has changed its code at %#" PRIx64 "; remove that first",
                       work->target->pid, change->address);
    g_array_append_vals(work->writes, &(struct write){*change, g_steal_pointer(&wanted)}, 1);
    return true;
}

static bool is_moved(const struct work *work, uint64_t value)
{
    for (guint i = work->done; i < work->writes->len; i++)
        if (hs_attach_resume_at(&write_at(work, i)->change, value, work->is_undoing) != value)
            return true;
    return false;
}

static GArray *find_counters(const struct work *work, GPtrArray *threads)
{
    GArray *counters = g_array_new(false, false, sizeof(struct counter));
    /* The low bits of an address rule out nearly all words at once. */
    bool suspect[4096] = {0};
    for (guint i = work->done; i < work->writes->len; i++)
        for (uint64_t offset = 0; offset < HS_ATTACH_PATCH_BYTES; offset++)
            suspect[(write_at(work, i)->change.address + offset) % sizeof suspect] |=
                write_at(work, i)->change.moved[offset] != 0;
    for (guint i = 0; i < threads->len; i++) {
        struct hs_thread *thread = threads->pdata[i];
        g_array_append_vals(counters, &(struct counter){thread, 0, hs_thread_instruction(thread)}, 1);
        uint64_t words[SCANNED_STACK_BYTES / HS_WORD], start = hs_thread_stack_pointer(thread) & -(uint64_t)HS_WORD;
        const struct hs_region *stack = hs_areas_find(work->regions, start);
        size_t wanted = stack ? MIN(stack->range.end - start, sizeof words) : sizeof words;
        ssize_t size = pread(work->target->memory, words, wanted, (off_t)start);
        for (ssize_t at = 0; at < size / HS_WORD; at++)
            if (suspect[words[at] % sizeof suspect] && is_moved(work, words[at]))
                g_array_append_vals(counters, &(struct counter){thread, start + (uint64_t)at * HS_WORD, words[at]}, 1);
    }
    return counters;
}

static bool move(const struct work *work, const struct hs_attach_change *change, struct counter *counter)
{
    uint64_t value = hs_attach_resume_at(change, counter->value, work->is_undoing);
    if (value == counter->value)
        return true;
    counter->value = value;
    return counter->address ? hs_target_write(work->target, counter->address, &value, sizeof value)
                            : hs_thread_move(counter->thread, value);
}

static bool write_next(struct work *work)
{
    const struct write *write = write_at(work, work->done);
    bool is_written = hs_target_write(work->target, write->change.address, write->bytes, write->change.size);
    work->done += is_written;
    return is_written;
}

static void write_rest(GPtrArray *threads, void *context)
{
    struct work *work = context;
    g_autoptr(GArray) counters = find_counters(work, threads);
    for (bool good = true; good && work->done < work->writes->len; good = good && write_next(work))
        for (guint i = 0; good && i < counters->len; i++)
            good = move(work, &write_at(work, work->done)->change, &g_array_index(counters, struct counter, i));
}

static bool can_be_running(const struct hs_attach_change *change)
{
    static const uint64_t none[HS_ATTACH_PATCH_BYTES];
    return change->before || memcmp(change->moved, none, sizeof none) != 0;
}

bool hs_carry_out_plan(const struct hs_target *target, const struct hs_attach_plan *plan, bool is_undoing,
                       GError **error)
{
    g_autoptr(GArray) writes = g_array_new(false, false, sizeof(struct write));
    g_array_set_clear_func(writes, clear_write);
    struct work work = {.target = target, .is_undoing = is_undoing, .writes = writes};
    for (uint64_t i = 0; i < MIN(plan->change_count, HS_ATTACH_MOST_CHANGES); i++) {
        struct hs_attach_change change;
        uint64_t index = is_undoing ? plan->change_count - 1 - i : i;
        if (!hs_target_read(target, plan->changes + index * sizeof change, &change, sizeof change))
            return fail_to_reach(&work, error);
        if (!add_write(&work, &change, error))
            return false;
    }
    while (work.done < writes->len && !can_be_running(&write_at(&work, work.done)->change))
        if (!write_next(&work))
            return fail_to_reach(&work, error);
    if (work.done == writes->len)
        return true;
    g_autoptr(GArray) regions = work.regions = hs_regions_read(hs_living_task(target->pid) ?: target->pid, error);
    if (!regions)
        return false;
    int code = hs_pause_for(target->pid, write_rest, &work);
    if (code)
        return hs_fail_to_stop(error, target->pid, code);
    return work.done == writes->len || fail_to_reach(&work, error);
}
