#include "exporter/launch/attach/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "exporter/launch/attach/changes.h"
#include "exporter/launch/attach/filter.h"
#include "exporter/launch/attach/library.h"
#include "exporter/ledger/folder.h"
#include "exporter/ledger/inspect.h"
#include "exporter/ledger/process.h"

enum { BUSY_PATIENCE_SECONDS = 10, LONGEST_PAUSE_MICROSECONDS = 500000, LOOK_MILLISECONDS = 200 };

struct order {
    pid_t pid;
    bool (*carry_out)(struct hs_target *target, const struct order *order, GError **error);
    char **variables; /* of a start, which is the only order that can be given up */
    uint64_t family;
};

static bool check(struct hs_target *target, const struct order *order G_GNUC_UNUSED, GError **error)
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

static bool stop(struct hs_target *target, GError **error)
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

static bool start(struct hs_target *target, const struct order *order, GError **error)
{
    int64_t began = g_get_monotonic_time();
    struct hs_attach_plan plan;
    if (!hs_check_filters(target->pid, error))
        return false;
    for (bool again = true; again;) {
        if (!hs_call_library(target, HS_ATTACH_START, order->variables, &plan, error) ||
            !accept_plan(target, &plan, error))
            return false;
        again = plan.status != HS_ATTACH_DONE;
        if (again && !stop(target, error))
            return false;
        if (again && !pause_for_busy(began))
            return hs_fail(error, "process %d: an earlier recording does not end; try again", target->pid);
    }
    if (hs_carry_out_plan(target, &plan, false, error))
        return true;
    /* A ledger without its hooks would show no leak. */
    target->client = -1;
    stop(target, NULL);
    return false;
}

/* Another command may have begun a recording of its own while we waited for the process. */
static bool stop_family(struct hs_target *target, const struct order *order, GError **error)
{
    g_autoptr(hs_process) process = order->family ? hs_process_of(target->pid, NULL) : NULL;
    return (process && process->family != order->family) || (check(target, order, error) && stop(target, error));
}

/* Says how it went: a NUL alone, or an error's message. */
static _Noreturn void keep(const struct order *order, int answer)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    signal(SIGCHLD, SIG_DFL);
    g_autoptr(GError) error = NULL;
    struct hs_target *target = hs_target_open(order->pid, &error);
    if (target && order->variables)
        target->client = answer;
    /* Where we may: each thread that we let go would else take the CPU from us, while the rest still wait. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    const char *message = target && order->carry_out(target, order, &error) ? "" : error->message;
    _exit(write(answer, message, strlen(message) + 1) < 0);
}

static bool is_asked_to_end(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static bool give_order(const struct order *order, GError **error)
{
    int ends[2] = {-1, -1};
    pid_t keeper = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    int code = errno;
    if (keeper == 0) {
        close(ends[0]);
        keep(order, ends[1]);
    }
    close(ends[1]);
    g_auto(hs_descriptor) answer = ends[0];
    if (keeper < 0)
        return hs_fail(error, "process %d: cannot start a tracer for it: %s", order->pid, g_strerror(code));
    bool is_interrupted = false;
    while (!is_interrupted && poll(&(struct pollfd){answer, POLLIN, 0}, 1, LOOK_MILLISECONDS) <= 0)
        is_interrupted = order->variables && is_asked_to_end();
    char message[PIPE_BUF] = "";
    ssize_t size = is_interrupted ? 0 : read(answer, message, sizeof message - 1);
    close(g_steal_fd(&answer));
    TEMP_FAILURE_RETRY(waitpid(keeper, NULL, 0));
    if (is_interrupted)
        return hs_fail(error, "process %d: interrupted before its recording began", order->pid);
    if (size <= 0)
        return hs_fail(error, "process %d: its tracer was killed; it runs on, and you can try again", order->pid);
    return !*message || hs_fail(error, "%s", message);
}

bool hs_check_process(pid_t pid, GError **error)
{
    return give_order(&(struct order){.pid = pid, .carry_out = check}, error);
}

bool hs_start_recording(pid_t pid, char **variables, GError **error)
{
    return give_order(&(struct order){.pid = pid, .carry_out = start, .variables = variables}, error);
}

bool hs_stop_recording(pid_t pid, uint64_t family, GError **error)
{
    return give_order(&(struct order){.pid = pid, .carry_out = stop_family, .family = family}, error);
}
