#include "exporter/proc/pause.h"

#include <errno.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exporter/arch/borrow.h"
#include "exporter/arch/calls.h"
#include "exporter/base/text.h"
#include "exporter/proc/tracee.h"

enum {
    STOP_LIMIT_MICROSECONDS = 2000000,
    NUDGE_LIMIT_MICROSECONDS = 100000,
    NUDGE_MICROSECONDS = 20,
    SILENCE_LIMIT_MILLISECONDS = 3000,
};

enum state { RUNNING, STOPPED, ENDED };

struct tracee {
    struct hs_thread thread;
    enum state state;
    int signal;       /* that it was about to take */
    bool job_stopped; /* by SIGSTOP or the like, not by us */
    bool may_resume;  /* see hs_tracee_keep_call */
};

struct keeper {
    pid_t pid;
    GArray *tracees;
    GHashTable *seen;
    int64_t deadline;
};

/* What the keeper sends: this, then the threads. */
struct report {
    int code; /* an errno */
    guint thread_count;
    int64_t began;
};

static struct tracee *tracee_at(const struct keeper *keeper, guint index)
{
    return &g_array_index(keeper->tracees, struct tracee, index);
}

static void look_at(struct tracee *tracee)
{
    struct hs_stop stop = hs_tracee_look(tracee->thread.id);
    if (stop.kind == HS_STOP_ENDED) {
        tracee->state = ENDED;
    } else if (stop.kind != HS_STOP_NOT_YET && hs_thread_read_registers(&tracee->thread)) {
        tracee->state = STOPPED;
        tracee->signal = stop.signal;
        tracee->job_stopped = stop.job_stopped;
        if (!tracee->job_stopped)
            hs_tracee_keep_call(&tracee->thread, tracee->may_resume);
    }
}

static int wait_for_stops(struct keeper *keeper)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (bool quiet = false;;) {
        bool waiting = false, is_late = g_get_monotonic_time() > keeper->deadline;
        /* To ask all after each one's stop would take a time that grows with the square of their number. */
        for (guint i = 0; i < keeper->tracees->len && (!waiting || quiet || is_late); i++) {
            struct tracee *tracee = tracee_at(keeper, i);
            if (tracee->state == RUNNING)
                look_at(tracee);
            /* The end of the first thread is not reported while others live. */
            if (tracee->state == RUNNING && quiet && hs_task_has_ended(tracee->thread.id))
                tracee->state = ENDED;
            waiting |= tracee->state == RUNNING;
        }
        if (!waiting)
            return 0;
        if (is_late)
            return ETIMEDOUT;
        quiet = sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 10000000}) < 0;
    }
}

static void interrupt(struct tracee *tracee)
{
    hs_thread_before_stop(&tracee->thread);
    ptrace(PTRACE_INTERRUPT, tracee->thread.id, NULL, NULL);
}

static bool resume(struct tracee *tracee, int request)
{
    hs_thread_before_resume(&tracee->thread, tracee->signal);
    return ptrace(request, tracee->thread.id, NULL, (long)tracee->signal) == 0;
}

static int seize(struct keeper *keeper, pid_t task)
{
    struct tracee tracee = {.thread.id = task, .may_resume = hs_task_may_plainly_resume(task)};
    if (ptrace(PTRACE_SEIZE, task, NULL, NULL) != 0) {
        int code = errno;
        return hs_task_has_ended(task) ? 0 : code;
    }
    g_array_append_val(keeper->tracees, tracee);
    return 0;
}

/* Done once a listing, taken while all known threads are still, is whole and shows no other. */
static int stop_all(struct keeper *keeper)
{
    for (;;) {
        g_autoptr(GArray) tasks = hs_tasks_list(keeper->pid);
        bool complete = hs_task_status(keeper->pid, "Threads") == (long)tasks->len;
        int code = 0;
        guint known = keeper->tracees->len;
        for (guint i = 0; i < tasks->len && !code; i++) {
            pid_t task = g_array_index(tasks, pid_t, i);
            if (g_hash_table_add(keeper->seen, GINT_TO_POINTER(task))) {
                complete = false;
                code = seize(keeper, task);
            }
        }
        /* Only now does the pause begin. */
        for (guint i = known; i < keeper->tracees->len; i++)
            interrupt(tracee_at(keeper, i));
        int waited = wait_for_stops(keeper);
        if (code || waited || complete)
            return code ?: waited;
        if (g_get_monotonic_time() > keeper->deadline)
            return ETIMEDOUT;
    }
}

/* Lets those that may be half-way through changing the heap run a moment. Single steps would be more exact, but leave
 * a trap flag that kills the thread if the keeper dies. */
static bool nudge(struct keeper *keeper, struct hs_area allocator, bool time_left)
{
    bool any = false;
    for (guint i = 0; i < keeper->tracees->len; i++) {
        struct tracee *tracee = tracee_at(keeper, i);
        struct hs_thread *thread = &tracee->thread;
        thread->in_allocator = hs_area_has(allocator, hs_thread_instruction(thread));
        if (tracee->state != STOPPED || tracee->job_stopped || !time_left ||
            !(thread->in_allocator || hs_thread_is_changing_mappings(thread)))
            continue;
        resume(tracee, PTRACE_CONT);
        tracee->state = RUNNING;
        any = true;
    }
    if (any)
        g_usleep(NUDGE_MICROSECONDS);
    for (guint i = 0; i < keeper->tracees->len; i++)
        if (tracee_at(keeper, i)->state == RUNNING)
            interrupt(tracee_at(keeper, i));
    return any;
}

static bool is_in_frail_call(const struct hs_thread *thread)
{
    uint64_t arguments[HS_CALL_ARGUMENTS];
    const struct hs_call *call = hs_call_find((uint64_t)hs_thread_system_call(thread, arguments));
    return call && call->fails_after_stop;
}

/* False if one was killed meanwhile. The kernel does not drop an ignored signal for a thread that is still ours, but
 * wakes one that we have let go; so those whose calls would fail from that go last. */
static bool release_all(const struct keeper *keeper)
{
    bool all = true;
    for (int frail = 0; frail <= 1; frail++)
        for (guint i = 0; i < keeper->tracees->len; i++)
            if (tracee_at(keeper, i)->state == STOPPED && is_in_frail_call(&tracee_at(keeper, i)->thread) == frail)
                all &= resume(tracee_at(keeper, i), PTRACE_DETACH);
    return all;
}

int hs_pause_for(pid_t pid, void (*work)(GPtrArray *threads, void *context), void *context)
{
    g_autoptr(GArray) tracees = g_array_new(false, false, sizeof(struct tracee));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    struct keeper keeper = {pid, tracees, seen, g_get_monotonic_time() + STOP_LIMIT_MICROSECONDS};
    int code = stop_all(&keeper);
    for (guint i = 0; i < tracees->len && !code; i++)
        if (tracee_at(&keeper, i)->state == STOPPED)
            g_ptr_array_add(threads, &tracee_at(&keeper, i)->thread);
    if (threads->len > 0)
        work(threads, context);
    release_all(&keeper);
    return code ?: threads->len > 0 ? 0 : ESRCH;
}

static bool send_all(int socket, const void *bytes, size_t size)
{
    return send(socket, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool receive_all(int socket, void *bytes, size_t size)
{
    return recv(socket, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static bool send_report(const struct keeper *keeper, int socket, struct report report)
{
    for (guint i = 0; i < keeper->tracees->len && !report.code; i++)
        report.thread_count += tracee_at(keeper, i)->state == STOPPED;
    if (!report.code && report.thread_count == 0)
        report.code = ESRCH;
    struct timeval limit = {.tv_sec = SILENCE_LIMIT_MILLISECONDS / 1000};
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    bool sent = send_all(socket, &report, sizeof report) && !report.code;
    for (guint i = 0; sent && i < keeper->tracees->len; i++)
        if (tracee_at(keeper, i)->state == STOPPED)
            sent = send_all(socket, &tracee_at(keeper, i)->thread, sizeof(struct hs_thread));
    return sent;
}

static bool wait_for_release(int socket, int64_t latest)
{
    char beats[256];
    for (int64_t left; (left = (latest - g_get_monotonic_time()) / 1000) > 0;) {
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)MIN(left, SILENCE_LIMIT_MILLISECONDS)) <= 0)
            break;
        if (read(socket, beats, sizeof beats) <= 0)
            return true;
    }
    return false;
}

static _Noreturn void keep(pid_t pid, struct hs_area allocator, int64_t longest, int socket)
{
    setsid();
    signal(SIGCHLD, SIG_DFL);
    struct report report = {.began = g_get_monotonic_time()};
    int64_t latest = longest ? report.began + longest : INT64_MAX;
    struct keeper keeper = {pid, g_array_new(false, false, sizeof(struct tracee)), g_hash_table_new(NULL, NULL),
                            MIN(report.began + STOP_LIMIT_MICROSECONDS, latest)};
    report.code = stop_all(&keeper);
    int64_t nudge_deadline = g_get_monotonic_time() + MIN(NUDGE_LIMIT_MICROSECONDS, (latest - report.began) / 4);
    while (!report.code && nudge(&keeper, allocator, g_get_monotonic_time() < nudge_deadline))
        report.code = wait_for_stops(&keeper) ?: stop_all(&keeper);

    bool held = send_report(&keeper, socket, report) && wait_for_release(socket, latest);
    held &= release_all(&keeper);
    int64_t ended = g_get_monotonic_time();
    if (held)
        send_all(socket, &ended, sizeof ended);
    _exit(0);
}

static int start_keeper(struct hs_pause *pause, pid_t pid, struct hs_area allocator)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    /* The keeper inherits this mask. */
    sigset_t mask;
    sigfillset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, &pause->old_mask);
    pause->keeper = fork();
    int code = pause->keeper < 0 ? errno : 0;
    if (pause->keeper == 0) {
        close(ends[0]);
        keep(pid, allocator, pause->longest, ends[1]);
    }
    close(ends[1]);
    pause->socket = ends[0];
    /* A Ctrl-Z waits until the process runs again. A Ctrl-C ends the pause along with us. */
    mask = pause->old_mask;
    sigaddset(&mask, SIGTSTP);
    sigaddset(&mask, SIGTTOU);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (code)
        hs_pause_end(pause);
    return code;
}

bool hs_pause_begin(struct hs_pause *pause, pid_t pid, struct hs_area allocator, GArray *threads, GError **error)
{
    int code = start_keeper(pause, pid, allocator);
    if (code)
        return hs_fail(error, "process %d: cannot start a tracer for it: %s", pid, g_strerror(code));
    struct report report = {.code = EPIPE};
    if (receive_all(pause->socket, &report, sizeof report) && !report.code) {
        g_array_set_size(threads, report.thread_count);
        pause->began = report.began;
        if (receive_all(pause->socket, threads->data, report.thread_count * sizeof(struct hs_thread)))
            return true;
        report.code = EPIPE;
    }
    hs_pause_end(pause);
    if (report.code == ETIMEDOUT)
        return hs_fail(
            error, "process %d: a thread did not stop within %s (it may wait for a disk); try again", pid,
            hs_format_seconds((double)MIN(pause->longest ?: INT64_MAX, STOP_LIMIT_MICROSECONDS) / G_USEC_PER_SEC).text);
    return hs_fail_access(error, pid, report.code);
}

void hs_pause_extend(struct hs_pause *pause)
{
    send(pause->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool hs_pause_end(struct hs_pause *pause)
{
    int64_t ended = 0;
    /* A keeper that gave up has closed its end, or is about to, and sends no time. */
    shutdown(pause->socket, SHUT_WR);
    bool held = receive_all(pause->socket, &ended, sizeof ended);
    close(pause->socket);
    if (pause->keeper > 0)
        waitpid(pause->keeper, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &pause->old_mask, NULL);
    pause->seconds = (double)((held ? ended : g_get_monotonic_time()) - pause->began) / G_USEC_PER_SEC;
    return held;
}
