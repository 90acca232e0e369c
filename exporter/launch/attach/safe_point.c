#include "exporter/launch/attach/safe_point.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/ptrace.h>

#include "exporter/arch/calls.h"
#include "exporter/base/kernel_file.h"
#include "exporter/holders/heaps/allocators.h"
#include "exporter/launch/attach/filter.h"
#include "exporter/proc/tracee.h"

enum {
    PATIENCE_SECONDS = 10,
    PAUSE_MICROSECONDS = 300,
    /* An allocator that is linked into a stripped program is taken to lie this near its `malloc`. */
    LINKED_ALLOCATOR_REACH = 512 * 1024,
    SCANNED_STACK_BYTES = 64 * 1024,
    CONTENDED = 2, /* what a thread that waits for a lock expects in it */
    RSEQ_SECTION_AT = 8,
};

#define GET_RSEQ_CONFIGURATION 0x420f /* a request that older headers lack */

/* Why a thread is passed over; each follows "was". */
static const char in_allocator[] = "inside the allocator", in_loader[] = "inside the loader",
                  in_handler[] = "inside a signal handler", in_libc[] = "inside the C library, or waiting for a lock",
                  in_transition[] = "forking or exiting", in_kernel[] = "waiting for a disk or a child",
                  lacks_room[] = "short of stack", has_odd_state[] = "in a state that cannot be saved";

struct search {
    struct hs_target *target;
    struct hs_safe_point *point;
    GArray *regions;
    GPtrArray *allocators; /* struct hs_loaded; libheapsip.so is one */
    struct hs_area glibc_allocator, linked_allocator, loader_state;
    struct hs_area fork, exit, object_walk;
    uint32_t descriptor_size, owner_at; /* of glibc's struct pthread; 0 if unknown */
    const char *obstacle;               /* the latest */
};

static void survey(struct search *search)
{
    struct hs_images *images = search->target->images;
    for (guint i = 0; i < images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(images, i);
        dwfl_module_eh_cfi(image->unwinder, &(Dwarf_Addr){0}); /* now, while no thread waits for it */
        uint64_t allocate = image->is_of_glibc ? 0 : hs_loaded_symbol(image, "malloc").start;
        if (image->is_program && allocate)
            search->linked_allocator =
                (struct hs_area){MAX(allocate - MIN(allocate, LINKED_ALLOCATOR_REACH), image->range.start),
                                 MIN(allocate + LINKED_ALLOCATOR_REACH, image->range.end)};
        else if (allocate || image->is_profiler || g_str_has_prefix(image->name, "libgc.so"))
            g_ptr_array_add(search->allocators, image);
    }
    search->glibc_allocator = hs_glibc_code(images);
    static const char *const lock_takers[] = {"mallinfo", "malloc_stats", "mallopt", "posix_memalign", "malloc_info"};
    for (size_t i = 0; i < G_N_ELEMENTS(lock_takers); i++)
        search->glibc_allocator.end =
            MAX(search->glibc_allocator.end, hs_loaded_symbol(images->libc, lock_takers[i]).end);
    search->loader_state = hs_loaded_symbol(search->target->loader, "_rtld_global");
    search->descriptor_size = hs_libc_size_of(images, "pthread");
    search->owner_at = search->descriptor_size ? hs_libc_offset_of(images, "pthread_tid") : 0;
    search->fork = hs_loaded_symbol(images->libc, "fork");
    search->exit = hs_loaded_symbol(images->libc, "exit");
    search->object_walk = hs_loaded_symbol(images->libc, "dl_iterate_phdr");
}

/* Its locks are recursive mutexes somewhere in that variable. One that is held would keep the thread waiting. */
static bool is_loader_busy(const struct search *search)
{
    size_t size = MIN(search->loader_state.end - search->loader_state.start, SCANNED_STACK_BYTES);
    g_autofree uint8_t *state = g_malloc(size);
    if (!size || !hs_target_read(search->target, search->loader_state.start, state, size))
        return false;
    for (size_t at = 0; at + sizeof(pthread_mutex_t) <= size; at += HS_WORD) {
        struct __pthread_mutex_s lock;
        memcpy(&lock, state + at, sizeof lock);
        if (lock.__kind == PTHREAD_MUTEX_RECURSIVE && (lock.__lock == 1 || lock.__lock == CONTENDED) &&
            lock.__count > 0 && lock.__count < 100 && lock.__owner > 0 && lock.__nusers == 1)
            return true;
    }
    return false;
}

/* Whether it is a call in which a program waits for the world, and in which the C library holds none of its locks. */
static bool is_open_wait(int64_t number, const uint64_t *arguments)
{
    if (number == SYS_futex) {
        uint32_t operation = arguments[1] & FUTEX_CMD_MASK;
        return operation == FUTEX_WAIT_BITSET || (operation == FUTEX_WAIT && (uint32_t)arguments[2] != CONTENDED);
    }
#ifdef SYS_select
    if (number == SYS_select)
        return true;
#endif
    return hs_call_find((uint64_t)number) || number == SYS_ppoll || number == SYS_pselect6 || number == SYS_waitid ||
           number == SYS_msgrcv || number == SYS_mq_timedreceive || number == SYS_flock || number == SYS_fcntl ||
           number == SYS_openat || number == SYS_pread64 || number == SYS_pwrite64 || number == SYS_ioctl;
}

static bool is_signal_return(const struct search *search, uint64_t address)
{
    const struct hs_region *region = hs_areas_find(search->regions, address);
    uint8_t code[sizeof hs_signal_return.bytes];
    return region && region->executable && hs_target_read(search->target, address, code, hs_signal_return.size) &&
           memcmp(code, hs_signal_return.bytes, hs_signal_return.size) == 0;
}

/* For the part of a stack that could not be walked. What an earlier handler left there can only make us wary. */
static bool has_handler_above(const struct search *search, uint64_t address)
{
    const struct hs_region *stack = hs_areas_find(search->regions, address);
    size_t count = stack ? MIN(stack->range.end - address, SCANNED_STACK_BYTES) / HS_WORD : 0;
    g_autofree uint64_t *words = g_new(uint64_t, count);
    if (!count || !hs_target_read(search->target, address & -(uint64_t)HS_WORD, words, count * HS_WORD))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = hs_without_signature(words[i]);
        const struct hs_loaded *image = hs_areas_find(search->target->images->all, word);
        if ((word == search->target->signal_return || (image && image->is_of_glibc)) && is_signal_return(search, word))
            return true;
    }
    return false;
}

/* A process that was forked inside a handler may live there for ever, as PostgreSQL's background processes do. Unlike
 * one that is handling a signal, it blocks none that it has a handler for. */
static bool was_born_in_handler(pid_t task)
{
    enum { FLAGS_AFTER_NAME = 7, FORKED_WITHOUT_EXEC = 0x40 };
    g_autofree char *line = hs_kernel_text("/proc/%d/stat", task);
    g_auto(GStrv) fields = g_strsplit(strrchr(line, ')') ?: "", " ", -1);
    struct hs_signal_sets signals = hs_task_signals(task);
    return g_strv_length(fields) > FLAGS_AFTER_NAME &&
           g_ascii_strtoull(fields[FLAGS_AFTER_NAME], NULL, 10) & FORKED_WITHOUT_EXEC &&
           !(signals.blocked & signals.caught);
}

static const char *judge_frame(const struct search *search, pid_t task, uint64_t address)
{
    /* An outer frame's address lies inside its call, but for the frame that a handler returns to. */
    if (is_signal_return(search, address + 1) || is_signal_return(search, address))
        return was_born_in_handler(task) ? NULL : in_handler;
    if (hs_area_has(search->glibc_allocator, address))
        return in_allocator;
    if (hs_area_has(search->target->loader->range, address) || hs_area_has(search->object_walk, address))
        return in_loader;
    return hs_area_has(search->fork, address) || hs_area_has(search->exit, address) ? in_transition : NULL;
}

static const char *judge_stack(const struct search *search, const struct hs_thread *thread)
{
    uint64_t arguments[HS_CALL_ARGUMENTS];
    int64_t call = hs_thread_system_call(thread, arguments);
    bool waits = call >= 0 && is_open_wait(call, arguments);
    g_autoptr(GArray) frames = hs_images_unwind(search->target->images, NULL, thread);
    if (frames->len == 0)
        return has_odd_state;
    /* An allocator may be where a thread starts, since some wrap pthread_create. Anywhere else it is at work. */
    bool has_seen_program = false, has_seen_allocator = false;
    const struct hs_stack_frame *frame = NULL;
    const struct hs_loaded *image = NULL;
    for (guint i = 0; i < frames->len; i++) {
        frame = &g_array_index(frames, struct hs_stack_frame, i);
        image = hs_areas_find(search->target->images->all, frame->instruction);
        const char *obstacle = judge_frame(search, thread->id, frame->instruction);
        if (obstacle)
            return obstacle;
        if (image && image->is_of_glibc) {
            if (!has_seen_program && !waits && !g_str_has_prefix(image->name, "libm"))
                return in_libc;
        } else if (image && g_ptr_array_find(search->allocators, image, NULL)) {
            has_seen_allocator = true;
            if (!has_seen_program)
                return in_allocator;
        } else if (has_seen_allocator || (!waits && hs_area_has(search->linked_allocator, frame->instruction))) {
            return in_allocator;
        } else {
            has_seen_program = true;
        }
    }
    bool is_whole =
        image && (image->is_of_glibc || (image->is_program && frames->len > 1 &&
                                         hs_area_has(search->target->images->libc->range, frame[-1].instruction)));
    bool may_be_in_handler = !is_whole && has_handler_above(search, hs_thread_stack_pointer(thread));
    return may_be_in_handler && !was_born_in_handler(thread->id) ? in_handler : NULL;
}

/* The kernel would have made it start that sequence over, had it not been diverted. */
static bool is_in_restartable_sequence(const struct search *search, pid_t task)
{
    uint64_t configuration[3] = {0}, section = 0;
    return ptrace(GET_RSEQ_CONFIGURATION, task, sizeof configuration, configuration) > 0 && configuration[0] &&
           hs_target_read(search->target, configuration[0] + RSEQ_SECTION_AT, &section, sizeof section) && section;
}

/* The stack that the thread was born with. glibc keeps its descriptor at the top of all but the first. */
static const struct hs_region *find_own_stack(const struct search *search, const struct hs_thread *thread)
{
    if (thread->id != search->target->pid) {
        const struct hs_region *stack = hs_areas_find(search->regions, hs_thread_pointer(thread));
        const struct hs_region *guard = stack ? hs_areas_find(search->regions, stack->range.start - 1) : NULL;
        return guard && !guard->readable ? stack : NULL;
    }
    for (guint i = search->regions->len; i-- > 0;)
        if (g_str_equal(g_array_index(search->regions, struct hs_region, i).path, "[stack]"))
            return &g_array_index(search->regions, struct hs_region, i);
    return NULL;
}

/* The frame goes where a signal's would. A fiber's stack may be too small for that, and nothing tells where it ends; so
 * then it goes to the far end of the thread's own stack, if that was never used. */
static bool find_room(const struct search *search, struct hs_safe_point *point)
{
    const struct hs_thread *thread = &point->saved.thread;
    uint64_t lowest = hs_thread_lowest_live_address(thread, (struct hs_area){0});
    const struct hs_region *own = find_own_stack(search, thread), *present = hs_areas_find(search->regions, lowest);
    if (!present)
        return false;
    /* A fork child's first thread may run on the stack of the thread that forked, and a stack may lack a guard. */
    uint64_t descriptor = hs_thread_pointer(thread);
    bool is_at_home = present == own || (hs_area_has(present->range, descriptor) && lowest < descriptor &&
                                         descriptor - lowest < SCANNED_STACK_BYTES);
    point->frame_was_zero = !is_at_home;
    point->frame_top = is_at_home ? lowest : own ? own->range.start + HS_LARGEST_FRAME : 0;
    if (is_at_home)
        return lowest - present->range.start >= HS_LARGEST_FRAME;
    static const uint8_t zeros[HS_LARGEST_FRAME];
    uint8_t found[HS_LARGEST_FRAME];
    return own && hs_target_read(search->target, own->range.start, found, sizeof found) &&
           memcmp(found, zeros, sizeof zeros) == 0;
}

/* A thread that was made with a bare clone shares another's errno and cache of blocks. */
static bool has_own_locals(const struct search *search, const struct hs_thread *thread)
{
    uint64_t descriptor = hs_thread_pointer(thread) - (HS_LOCALS_ARE_ABOVE ? search->descriptor_size : 0);
    pid_t owner;
    return thread->id == search->target->pid || !search->owner_at ||
           (hs_target_read(search->target, descriptor + search->owner_at, &owner, sizeof owner) &&
            owner == (hs_task_own_id(thread->id) ?: thread->id));
}

static const char *judge(const struct search *search)
{
    struct hs_saved_thread *saved = &search->point->saved;
    const char *obstacle = hs_thread_is_native(&saved->thread) && has_own_locals(search, &saved->thread)
                               ? judge_stack(search, &saved->thread)
                               : has_odd_state;
    if (obstacle)
        return obstacle;
    if (is_loader_busy(search))
        return in_loader;
    if (!find_room(search, search->point))
        return lacks_room;
    bool is_saved = !is_in_restartable_sequence(search, saved->thread.id) &&
                    ptrace(PTRACE_GETSIGMASK, saved->thread.id, sizeof saved->signal_mask, &saved->signal_mask) == 0 &&
                    hs_thread_save(saved);
    return is_saved ? NULL : has_odd_state;
}

/* A thread that sleeps is missed least. While a parent is stopped by us, the kernel no longer drops an ignored SIGCHLD,
 * but wakes another thread for it, whose epoll_wait then fails. */
enum rank { SLEEPING, SLEEPING_PARENT, RUNNING, RANKS };

static enum rank rank_of(pid_t task, char state)
{
    g_autofree char *children = state == 'R' ? NULL : hs_kernel_text("/proc/%d/task/%d/children", task, task);
    return !children ? RUNNING : *children ? SLEEPING_PARENT : SLEEPING;
}

/* EAGAIN if this thread will not do, for now. */
static int try_thread(struct search *search, pid_t task, enum rank rank)
{
    g_autofree char *status = hs_kernel_text("/proc/%d/status", task);
    const char *state = hs_kernel_field(status, "State:");
    if (state && *state == 'D')
        search->obstacle = in_kernel;
    if (!state || strchr("DZX", *state) || rank_of(task, *state) != rank)
        return EAGAIN;
    struct hs_thread *thread = &search->point->saved.thread;
    *thread = (struct hs_thread){.id = task};
    int code = hs_tracee_stop(thread);
    if (code)
        return code == ESRCH ? EAGAIN : code;
    const char *obstacle = hs_target_is_there(search->target) ? judge(search) : in_transition;
    if (!obstacle)
        return 0;
    search->obstacle = obstacle;
    hs_tracee_release(thread, 0);
    return EAGAIN;
}

static int try_all(struct search *search, int64_t deadline)
{
    if (is_loader_busy(search)) {
        search->obstacle = in_loader;
        return EAGAIN;
    }
    g_autoptr(GArray) tasks = hs_tasks_list(search->target->pid);
    int code = EAGAIN;
    for (guint i = 0; i < RANKS * tasks->len && code == EAGAIN && g_get_monotonic_time() < deadline; i++)
        code = try_thread(search, g_array_index(tasks, pid_t, i % tasks->len), i / tasks->len);
    return code;
}

bool hs_find_safe_point(struct hs_target *target, struct hs_safe_point *point, GError **error)
{
    g_autoptr(GPtrArray) allocators = g_ptr_array_new();
    struct search search = {.target = target, .point = point, .allocators = allocators, .obstacle = in_handler};
    survey(&search);
    int64_t began = g_get_monotonic_time(), deadline = began + PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    int code = EAGAIN;
    for (int64_t now = began; code == EAGAIN && now < deadline; now = g_get_monotonic_time()) {
        if (hs_target_is_abandoned(target))
            return hs_fail(error, "process %d: interrupted", target->pid);
        g_autoptr(GArray) regions = search.regions = hs_regions_read(hs_living_task(target->pid), NULL);
        code = regions && hs_target_is_there(target) ? try_all(&search, deadline) : ESRCH;
        /* So the search takes no more than a third of any thread's time. */
        if (code == EAGAIN)
            g_usleep((gulong)(PAUSE_MICROSECONDS + 2 * (g_get_monotonic_time() - now)));
    }
    if (code == EAGAIN)
        return hs_fail(error,
                       "process %d reached no safe point in %d s, and is unchanged: the last thread that was tried was "
                       "%s. Try again, or start it with `heapsip run`",
                       target->pid, PATIENCE_SECONDS, search.obstacle);
    if (code)
        return hs_fail_to_stop(error, target->pid, code);
    if (hs_check_filters_of_thread(target->pid, point->saved.thread.id, error))
        return true;
    hs_tracee_release(&point->saved.thread, 0);
    return false;
}
