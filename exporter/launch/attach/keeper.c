#include "exporter/launch/attach/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "exporter/launch/attach/changes.h"
#include "exporter/launch/attach/filter.h"
#include "exporter/launch/attach/library.h"

enum { BUSY_PATIENCE_SECONDS = 10, LONGEST_PAUSE_MICROSECONDS = 500000 };

typedef bool task_function(struct hs_target *target, char **variables, GError **error);

static bool check(struct hs_target *target, char **variables G_GNUC_UNUSED, GError **error)
{
    return hs_check_filters(target->pid, error);
}

static bool accept_plan(const struct hs_target *target, const struct hs_attach_plan *plan, GError **error)
{
    if (plan->status == HS_ATTACH_PRELOADED)
        return hs_fail(error, "process %d was started under heapsip, which only a restart changes", target->pid);
    return plan->status != HS_ATTACH_FAILED || hs_fail(error, "process %d: %s", target->pid, plan->error);
}

/* False once it is time to give up. */
static bool pause_for_busy(int64_t began)
{
    int64_t waited = g_get_monotonic_time() - began;
    g_usleep((gulong)MIN(waited, LONGEST_PAUSE_MICROSECONDS));
    return waited < BUSY_PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
}

static bool stop(struct hs_target *target, char **variables G_GNUC_UNUSED, GError **error)
{
    if (!target->profiler && !target->entry)
        return true;
    int64_t began = g_get_monotonic_time();
    struct hs_attach_plan plan;
    do {
        if (!hs_call_library(target, HS_ATTACH_STOP, NULL, &plan, error) || !accept_plan(target, &plan, error) ||
            !hs_carry_out_plan(target, &plan, true, error))
            return false;
    } while (plan.status == HS_ATTACH_BUSY && pause_for_busy(began));
    return plan.status == HS_ATTACH_DONE ||
           hs_fail(error,
                   "process %d is no longer sampled, but a thread has stayed inside heapsip for %d s, so it keeps its "
                   "ledger; `heapsip detach %d` frees that later",
                   target->pid, BUSY_PATIENCE_SECONDS, target->pid);
}

static bool start(struct hs_target *target, char **variables, GError **error)
{
    int64_t began = g_get_monotonic_time();
    struct hs_attach_plan plan;
    if (!hs_check_filters(target->pid, error))
        return false;
    for (bool again = true; again;) {
        if (!hs_call_library(target, HS_ATTACH_START, variables, &plan, error) || !accept_plan(target, &plan, error))
            return false;
        again = plan.status != HS_ATTACH_DONE;
        if (again && !stop(target, NULL, error))
            return false;
        if (again && !pause_for_busy(began))
            return hs_fail(error, "process %d: an earlier recording does not end; try again", target->pid);
    }
    if (hs_carry_out_plan(target, &plan, false, error))
        return true;
    /* A ledger without its hooks would show no leak. */
    stop(target, NULL, NULL);
    return false;
}

static bool check_and_stop(struct hs_target *target, char **variables, GError **error)
{
    return check(target, variables, error) && stop(target, variables, error);
}

/* Says how it went: a NUL alone, or an error's message. */
static _Noreturn void keep(pid_t pid, task_function *task, char **variables, int answer)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    signal(SIGCHLD, SIG_DFL);
    g_autoptr(GError) error = NULL;
    struct hs_target *target = hs_target_open(pid, &error);
    /* Where we may: each thread that we let go would else take the CPU from us, while the rest still wait. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    const char *message = target && task(target, variables, &error) ? "" : error->message;
    _exit(write(answer, message, strlen(message) + 1) < 0);
}

static bool in_keeper(pid_t pid, task_function *task, char **variables, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hs_fail(error, "process %d: cannot start a tracer for it: %s", pid, g_strerror(errno));
    pid_t keeper = fork();
    int code = errno;
    if (keeper == 0)
        keep(pid, task, variables, ends[1]);
    close(ends[1]);
    char message[PIPE_BUF] = "";
    ssize_t size = TEMP_FAILURE_RETRY(read(ends[0], message, sizeof message - 1));
    close(ends[0]);
    if (keeper < 0)
        return hs_fail(error, "process %d: cannot start a tracer for it: %s", pid, g_strerror(code));
    TEMP_FAILURE_RETRY(waitpid(keeper, NULL, 0));
    if (size <= 0)
        return hs_fail(error, "process %d: its tracer was killed; it runs on, and you can try again", pid);
    return !*message || hs_fail(error, "%s", message);
}

bool hs_check_process(pid_t pid, GError **error)
{
    return in_keeper(pid, check, NULL, error);
}

bool hs_start_recording(pid_t pid, char **variables, GError **error)
{
    return in_keeper(pid, start, variables, error);
}

bool hs_stop_recording(pid_t pid, GError **error)
{
    return in_keeper(pid, check_and_stop, NULL, error);
}
