/* Stops one thread with ptrace, while the others run. pause.h stops them all.
 * The caller keeps SIGCHLD blocked, and ends soon after a failure: only that frees a thread that did not stop. */
#ifndef HS_PROC_TRACEE_H
#define HS_PROC_TRACEE_H

#include "exporter/proc/maps.h"

enum hs_stop_kind { HS_STOP_NOT_YET, HS_STOP_ASKED, HS_STOP_AT_CALL, HS_STOP_FOR_SIGNAL, HS_STOP_ENDED };

struct hs_stop {
    enum hs_stop_kind kind;
    int signal;       /* that it was about to take */
    bool job_stopped; /* by SIGSTOP or the like, not by us */
};

/* What has become of a thread that we trace. Never waits. */
struct hs_stop hs_tracee_look(pid_t task);
/* As above, but waits until `deadline`, a time of g_get_monotonic_time. */
struct hs_stop hs_tracee_await(pid_t task, int64_t deadline);

/* Gives an errno, or 0 once `thread->id` is in the stop that we asked for, with its registers read and its interrupted
 * call set to go on. EAGAIN if a signal came first, ESRCH if the thread has ended, and EINTR if a signal has stopped
 * the process. */
int hs_tracee_stop(struct hs_thread *thread);
/* Sets the call that a stop has interrupted to go on. A timed wait does that through restart_syscall, which a program
 * that is never stopped need not allow itself. Where its seccomp filter would punish that, or cannot be read, the wait
 * starts over. `may_resume` is the answer of the next function, which is too slow to ask while the thread stands. */
void hs_tracee_keep_call(struct hs_thread *thread, bool may_resume);
bool hs_task_may_plainly_resume(pid_t task);
bool hs_tracee_release(struct hs_thread *thread, int signal);

/* Bit N - 1 stands for signal N. */
struct hs_signal_sets {
    uint64_t blocked, ignored, caught;
};
struct hs_signal_sets hs_task_signals(pid_t task);

/* Sets the error that fits such an errno, and gives false. */
bool hs_fail_to_stop(GError **error, pid_t pid, int code);

#endif
