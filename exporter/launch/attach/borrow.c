#include "exporter/launch/attach/borrow.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "exporter/launch/attach/safe_point.h"
#include "exporter/proc/tracee.h"

enum {
    STACK_BYTES = 256 * 1024,
    PATIENCE_SECONDS = 10,
    LOOK_MICROSECONDS = 200,
    THREAD_PATIENCE_NANOSECONDS = 500 * 1000 * 1000,
    SET_ID_SIGNAL = 33, /* glibc's: another thread's setuid waits for our answer, with a lock that dlopen needs */
};

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define IGNORED_BY_DEFAULT (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT))
/* The kernel resets the handler of a fault that is blocked. */
#define NEVER_BLOCKED \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SET_ID_SIGNAL))

struct loan {
    struct hs_target *target;
    struct hs_safe_point point;
    pid_t task;
    uint64_t frame;   /* on the thread's own stack */
    uint64_t ignored; /* signals; if this thread blocked one, it would interrupt another */
    int64_t deadline;
    int lost; /* an errno, once the thread is no longer stopped and ours */
    /* One mapping: the code, a stack, and then the data. */
    uint64_t code, errand, image, end;
};

static bool lose(struct loan *loan, int code)
{
    loan->lost = code;
    return false;
}

/* Passes on the signals that cannot be blocked. A thread that is to join a stop of its process does so once we leave.
 */
static bool await_stop(struct loan *loan, enum hs_stop_kind wanted, int request)
{
    for (;;) {
        struct hs_stop stop = hs_tracee_await(loan->task, loan->deadline);
        if (stop.kind == wanted)
            return true;
        if (stop.kind == HS_STOP_NOT_YET || stop.kind == HS_STOP_ENDED)
            return lose(loan, stop.kind == HS_STOP_ENDED ? ESRCH : ETIMEDOUT);
        if (wanted == HS_STOP_ASKED) /* any stop uses up the request for one */
            ptrace(PTRACE_INTERRUPT, loan->task, NULL, NULL);
        ptrace(request, loan->task, NULL, (long)stop.signal);
    }
}

/* The thread's state is in the frame before its registers change, and its signals are blocked only after that. */
static bool divert(struct loan *loan, struct hs_diversion diversion)
{
    const struct hs_saved_thread *saved = &loan->point.saved;
    uint64_t mask = saved->signal_mask | ~(NEVER_BLOCKED | loan->ignored);
    diversion.signal_return = loan->target->signal_return;
    return (hs_thread_divert(saved, &diversion) && ptrace(PTRACE_SETSIGMASK, loan->task, sizeof mask, &mask) == 0) ||
           lose(loan, errno);
}

/* Gives what the kernel does, or -ESRCH if the thread is lost. A handler's calls are let through. */
static int64_t make_call(struct loan *loan, long number, uint64_t address, uint64_t size, int protection, int flags)
{
    struct hs_diversion call = {.code = loan->target->call_and_return,
                                .frame = loan->frame,
                                .system_call = number,
                                .arguments = {address, size, (uint64_t)protection, (uint64_t)flags, UINT64_MAX}};
    struct hs_thread thread = {.id = loan->task};
    if (loan->lost || !divert(loan, call))
        return -ESRCH;
    do {
        ptrace(PTRACE_SYSCALL, loan->task, NULL, NULL);
        if (!await_stop(loan, HS_STOP_AT_CALL, PTRACE_SYSCALL))
            return -ESRCH;
    } while (hs_thread_read_registers(&thread) &&
             hs_thread_instruction(&thread) - call.code >= hs_call_and_return.size);
    ptrace(PTRACE_INTERRUPT, loan->task, NULL, NULL);
    ptrace(PTRACE_CONT, loan->task, NULL, NULL);
    bool is_back = await_stop(loan, HS_STOP_ASKED, PTRACE_CONT) && hs_thread_read_registers(&thread);
    return is_back ? hs_thread_result(&thread) : -ESRCH;
}

/* Gives its address, or 0. */
static uint64_t write_frame(const struct loan *loan, uint64_t top)
{
    uint8_t image[HS_LARGEST_FRAME];
    uint64_t frame = hs_frame_build(&loan->point.saved, loan->target->signal_return, top, image);
    return hs_target_write(loan->target, frame, image + sizeof image - (top - frame), top - frame) ? frame : 0;
}

static uint64_t whole_pages(uint64_t size)
{
    return (size + HS_PAGE - 1) & -(uint64_t)HS_PAGE;
}

/* No page is ever both writable and executable, and none becomes executable later. Gives an errno. */
static int map_memory(struct loan *loan, size_t image_size)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    uint64_t code_size = whole_pages((uint64_t)(__stop_hs_errand - __start_hs_errand));
    uint64_t errand_at = code_size + STACK_BYTES;
    uint64_t image_at = errand_at + whole_pages(sizeof(struct hs_errand)), size = image_at + image_size;
    int64_t start = make_call(loan, SYS_mmap, 0, size, PROT_READ | PROT_WRITE, flags);
    if (start <= 0)
        return start ? (int)-start : EPERM;
    loan->code = (uint64_t)start;
    loan->errand = loan->code + errand_at;
    loan->image = loan->code + image_at;
    loan->end = loan->code + size;
    int64_t code = make_call(loan, SYS_mmap, loan->code, code_size, PROT_READ | PROT_EXEC, flags | MAP_FIXED);
    return code == start ? 0 : code < 0 ? (int)-code : EPERM;
}

static int read_state(const struct loan *loan)
{
    int state = HS_ERRAND_LEAVING;
    hs_target_read(loan->target, loan->errand + offsetof(struct hs_errand, state), &state, sizeof state);
    return state;
}

/* The errand cannot tell us that it is done: whatever stops a thread that is traced harms one that no longer is. */
static bool await_errand(struct loan *loan)
{
    for (int signal = 0;; ptrace(PTRACE_CONT, loan->task, NULL, (long)signal)) {
        struct hs_stop stop = {0};
        while (stop.kind == HS_STOP_NOT_YET && read_state(loan) == HS_ERRAND_RUNNING) {
            if (g_get_monotonic_time() > loan->deadline)
                return lose(loan, ETIMEDOUT);
            stop = hs_tracee_await(loan->task, g_get_monotonic_time() + LOOK_MICROSECONDS);
        }
        if (stop.kind == HS_STOP_ENDED)
            return lose(loan, ESRCH);
        if (stop.kind == HS_STOP_NOT_YET)
            break;
        signal = stop.signal;
    }
    struct hs_thread thread = {.id = loan->task};
    hs_thread_before_stop(&thread);
    ptrace(PTRACE_INTERRUPT, loan->task, NULL, NULL);
    if (!await_stop(loan, HS_STOP_ASKED, PTRACE_CONT))
        return false;
    if (read_state(loan) == HS_ERRAND_WAITING)
        return true;
    /* We were so slow that it has gone home alone, or is on its way. */
    if (hs_thread_read_registers(&thread))
        hs_thread_restart_call(&thread);
    hs_tracee_release(&thread, 0);
    loan->lost = EALREADY;
    return true;
}

/* Gives an errno. */
static int run_errand(struct loan *loan, struct hs_errand *errand, GBytes *image)
{
    const struct hs_target *target = loan->target;
    const void *bytes = image ? g_bytes_get_data(image, NULL) : NULL;
    errand->image_size = image ? g_bytes_get_size(image) : 0;
    int code = map_memory(loan, errand->image_size);
    if (code)
        return code;
    errand->image = (const void *)loan->image;
    errand->patience = (struct timespec){.tv_nsec = THREAD_PATIENCE_NANOSECONDS};
    errand->state = HS_ERRAND_RUNNING;
    struct hs_diversion call = {.code = loan->code + ((uintptr_t)hs_errand_run - (uintptr_t)__start_hs_errand),
                                .frame = write_frame(loan, loan->errand),
                                .system_call = -1,
                                .arguments = {loan->errand}};
    if (!call.frame ||
        !hs_target_write(target, loan->code, __start_hs_errand, (size_t)(__stop_hs_errand - __start_hs_errand)) ||
        !hs_target_write(target, loan->errand, errand, sizeof *errand) ||
        !hs_target_write(target, loan->image, bytes, errand->image_size))
        return EIO;
    if (!divert(loan, call) || ptrace(PTRACE_CONT, loan->task, NULL, NULL) != 0 || !await_errand(loan))
        return loan->lost ?: ESRCH;
    return hs_target_read(target, loan->errand, errand, sizeof *errand) ? 0 : EIO;
}

/* Unlike the frame, this also lets a sleep go on with the time that it had left. */
static void give_back(struct loan *loan)
{
    struct hs_saved_thread *saved = &loan->point.saved;
    /* Should this fail, the thread goes home by its frame. */
    bool is_home = ptrace(PTRACE_SETSIGMASK, loan->task, sizeof saved->signal_mask, &saved->signal_mask) == 0 &&
                   hs_thread_restore(saved);
    static const uint8_t zeros[HS_LARGEST_FRAME];
    if (is_home && loan->point.frame_was_zero)
        hs_target_write(loan->target, loan->point.frame_top - sizeof zeros, zeros, sizeof zeros);
    if (is_home)
        hs_tracee_release(&saved->thread, 0);
    else
        ptrace(PTRACE_DETACH, loan->task, NULL, NULL);
}

bool hs_borrow_thread(struct hs_target *target, struct hs_errand *errand, GBytes *image, GError **error)
{
    struct loan loan = {.target = target};
    if (!hs_find_safe_point(target, &loan.point, error))
        return false;
    loan.task = loan.point.saved.thread.id;
    struct hs_signal_sets signals = hs_task_signals(loan.task);
    loan.ignored = signals.ignored | (IGNORED_BY_DEFAULT & ~signals.caught);
    loan.deadline = g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    loan.frame = write_frame(&loan, loan.point.frame_top);
    int code = loan.frame ? run_errand(&loan, errand, image) : EIO;
    if (loan.code)
        make_call(&loan, SYS_munmap, loan.code, loan.end - loan.code, 0, 0);
    if (!loan.lost)
        give_back(&loan);
    if (loan.lost == ETIMEDOUT)
        return hs_fail(error,
                       "process %d: its thread %d did not get through loading heapsip in %d s, and will finish alone. "
                       "The process may be frozen, or another thread may hold a lock",
                       target->pid, loan.task, PATIENCE_SECONDS);
    if (code && (loan.lost || !hs_target_is_there(target)))
        return hs_fail_access(error, target->pid, ESRCH);
    return !code ||
           hs_fail(error, "process %d: cannot put code into it, so it is unchanged: %s", target->pid, g_strerror(code));
}
