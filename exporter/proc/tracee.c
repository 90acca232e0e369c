#include "exporter/proc/tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "exporter/base/kernel_file.h"
#include "exporter/proc/filters.h"

enum { STOP_LIMIT_SECONDS = 10, AT_CALL = SIGTRAP | 0x80 };

static const struct hs_named_call resuming_call = {SYS_restart_syscall, "restart_syscall"};
static struct hs_call_list resuming = {&resuming_call, 1, HS_UNTRIED};

/* WNOWAIT leaves a pending signal with the kernel, which delivers it even if the tracer dies. */
struct hs_stop hs_tracee_look(pid_t task)
{
    siginfo_t event = {0};
    if (waitid(P_PID, (id_t)task, &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
        return (struct hs_stop){.kind = HS_STOP_ENDED};
    if (!event.si_pid)
        return (struct hs_stop){.kind = HS_STOP_NOT_YET};
    if (event.si_code != CLD_TRAPPED) {
        waitid(P_PID, (id_t)task, &event, WEXITED | WNOHANG | __WALL);
        return (struct hs_stop){.kind = HS_STOP_ENDED};
    }
    int signal = event.si_status & 0xff;
    if (event.si_status >> 8 == PTRACE_EVENT_STOP)
        return (struct hs_stop){.kind = HS_STOP_ASKED, .job_stopped = signal != SIGTRAP};
    if (signal == AT_CALL)
        return (struct hs_stop){.kind = HS_STOP_AT_CALL};
    return (struct hs_stop){HS_STOP_FOR_SIGNAL, signal, signal == SIGSTOP};
}

struct hs_stop hs_tracee_await(pid_t task, int64_t deadline)
{
    enum { QUIET_MICROSECONDS = 10000 };
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        struct hs_stop stop = hs_tracee_look(task);
        int64_t left = deadline - g_get_monotonic_time();
        if (stop.kind != HS_STOP_NOT_YET || left <= 0)
            return stop;
        /* The end of the first thread is not reported while others live. */
        if (sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = MIN(left, QUIET_MICROSECONDS) * 1000}) < 0 &&
            left > QUIET_MICROSECONDS && hs_task_has_ended(task))
            return (struct hs_stop){.kind = HS_STOP_ENDED};
    }
}

int hs_tracee_stop(struct hs_thread *thread)
{
    bool may_resume = hs_task_may_plainly_resume(thread->id);
    /* Without this option, a stop at a system call becomes a SIGTRAP if we die. */
    if (ptrace(PTRACE_SEIZE, thread->id, NULL, (long)PTRACE_O_TRACESYSGOOD) != 0) {
        int code = errno;
        return hs_task_has_ended(thread->id) ? ESRCH : code;
    }
    hs_thread_before_stop(thread);
    ptrace(PTRACE_INTERRUPT, thread->id, NULL, NULL);
    /* Nothing stands still meanwhile, and one of many busy threads may wait long for a CPU. */
    struct hs_stop stop = hs_tracee_await(thread->id, g_get_monotonic_time() + STOP_LIMIT_SECONDS * G_TIME_SPAN_SECOND);
    if (stop.kind == HS_STOP_NOT_YET)
        return ETIMEDOUT;
    if (stop.kind == HS_STOP_ENDED || !hs_thread_read_registers(thread))
        return ESRCH;
    if (!stop.job_stopped)
        hs_tracee_keep_call(thread, may_resume);
    if (stop.kind == HS_STOP_ASKED && !stop.job_stopped)
        return 0;
    hs_tracee_release(thread, stop.signal);
    return stop.job_stopped ? EINTR : EAGAIN;
}

bool hs_task_may_plainly_resume(pid_t task)
{
    return hs_task_is_plainly_free(task, &resuming);
}

void hs_tracee_keep_call(struct hs_thread *thread, bool may_resume)
{
    const struct hs_named_call *punished;
    hs_thread_restart_call(thread);
    if (!may_resume && hs_thread_would_resume_call(thread) &&
        (!hs_task_read_filters(thread->id, &resuming, &punished) || punished))
        hs_thread_repeat_call(thread);
}

bool hs_tracee_release(struct hs_thread *thread, int signal)
{
    hs_thread_before_resume(thread, signal);
    return ptrace(PTRACE_DETACH, thread->id, NULL, (long)signal) == 0;
}

static uint64_t signal_set(const char *status, const char *key)
{
    return g_ascii_strtoull(hs_kernel_field(status, key) ?: "", NULL, 16);
}

struct hs_signal_sets hs_task_signals(pid_t task)
{
    g_autofree char *status = hs_kernel_text("/proc/%d/status", task);
    return (struct hs_signal_sets){signal_set(status, "SigBlk:"), signal_set(status, "SigIgn:"),
                                   signal_set(status, "SigCgt:")};
}

bool hs_fail_to_stop(GError **error, pid_t pid, int code)
{
    if (code == ETIMEDOUT)
        return hs_fail(error, "process %d: a thread did not stop in time (it may wait for a disk); try again", pid);
    if (code == EINTR)
        return hs_fail(error, "process %d is stopped; let it go on first, with `kill -CONT %d`", pid, pid);
    return hs_fail_access(error, pid, code);
}
