#include "exporter/proc/confined.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "exporter/base/clock.h"
#include "exporter/base/exhaustion.h"
#include "exporter/base/folder.h"
#include "exporter/base/kernel_file.h"
#include "exporter/proc/room.h"
#include "exporter/proc/status.h"

#define CHILD_NAME "heapsip-reader"
#define LOW_PRIORITY 10
/* A child that gives way is starved if it gets less than a third of a core for this long. */
#define STARVED_NANOSECONDS INT64_C(150000000)
#define SATURATED_NANOSECONDS INT64_C(60000000000)

enum {
    /* A fork costs page tables and copied pages, which no limit counts. */
    SMALLEST_GRANT = 2 << 20,
    LOOK_MILLISECONDS = 5,
    /* Time is counted in looks, so that it stands still while the whole job is stopped. */
    IDLE_LOOKS = 1000 / LOOK_MILLISECONDS,
    STALLED_LOOKS = 10000 / LOOK_MILLISECONDS,
    CHILD_SOCKET = STDERR_FILENO + 1,
};

/* Each side has one. Whichever waits for the other watches the room. */
struct hs_confined {
    pid_t pid; /* 0 in the child, and once it is reaped */
    int socket;
    struct hs_cgroup cgroup;
    uint64_t grant;
    clockid_t clock; /* of the other side's work */
    unsigned patience;
    bool stalled, gives_way;
};

static int64_t saturated_until; /* atomic */
static _Atomic uint64_t largest_grant = UINT64_MAX;

struct parcel_header {
    uint64_t size;
    uint64_t is_error;
};

static uint64_t grant_in(const struct hs_cgroup *own)
{
    uint64_t half = hs_room(own) / 2, grant = MIN(half, largest_grant);
    return grant < SMALLEST_GRANT ? 0 : grant;
}

void hs_confined_limit_grants(uint64_t most)
{
    largest_grant = most;
}

uint64_t hs_confined_grant(void)
{
    struct hs_cgroup own = hs_cgroup_own("");
    uint64_t grant = grant_in(&own);
    g_free(own.folder);
    return grant;
}

static bool has_worked(const struct hs_confined *side, struct timespec *last)
{
    struct timespec before = *last;
    return side->pid && clock_gettime(side->clock, last) == 0 && memcmp(&before, last, sizeof before) != 0;
}

struct progress {
    int64_t time, work;
};

static bool is_starved(struct progress *since, struct timespec work)
{
    struct progress now = {hs_now(), work.tv_sec * INT64_C(1000000000) + work.tv_nsec}, before = *since;
    if (before.time && now.time - before.time < STARVED_NANOSECONDS)
        return false;
    *since = now;
    if (!before.time || now.work - before.work > (now.time - before.time) / 3)
        return false;
    __atomic_store_n(&saturated_until, now.time + SATURATED_NANOSECONDS, __ATOMIC_RELAXED);
    return true;
}

/* False if room or patience ran out first. */
static bool await(struct hs_confined *side, short event)
{
    struct timespec work = {0};
    struct progress progress = {0};
    for (unsigned still = 0; poll(&(struct pollfd){.fd = side->socket, .events = event}, 1, LOOK_MILLISECONDS) <= 0;) {
        still = has_worked(side, &work) ? 0 : still + 1;
        side->stalled = still >= side->patience;
        if (side->stalled || hs_room(&side->cgroup) < side->grant / 2)
            return false;
        if (side->pid && side->gives_way && is_starved(&progress, work))
            return false;
    }
    return true;
}

/* Sends for POLLOUT, and receives for POLLIN. */
static bool transfer(struct hs_confined *side, short direction, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (!await(side, direction))
            return false;
        char *rest = (char *)bytes + done;
        ssize_t count = direction == POLLIN ? recv(side->socket, rest, size - done, 0)
                                            : send(side->socket, rest, size - done, MSG_NOSIGNAL);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            return false;
        done += MAX(count, 0);
    }
    return true;
}

static bool send_parcel(struct hs_confined *side, GBytes *bytes, bool is_error)
{
    struct parcel_header header = {g_bytes_get_size(bytes), is_error};
    return transfer(side, POLLOUT, &header, sizeof header) &&
           transfer(side, POLLOUT, (void *)g_bytes_get_data(bytes, NULL), header.size);
}

/* A NUL follows the result. */
static GBytes *receive_parcel(struct hs_confined *side, bool *is_error)
{
    struct parcel_header header;
    if (!transfer(side, POLLIN, &header, sizeof header) || header.size > side->grant)
        return NULL;
    *is_error = header.is_error;
    g_autofree char *bytes = g_malloc0(header.size + 1);
    return transfer(side, POLLIN, bytes, header.size) ? g_bytes_new_take(g_steal_pointer(&bytes), header.size) : NULL;
}

void hs_volunteer_for_oom_kill(void)
{
    g_auto(hs_descriptor) file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    G_GNUC_UNUSED ssize_t written = write(file, "1000", 4);
}

/* RLIMIT_DATA counts all private writable mappings, so it bounds what malloc and mmap can add to them. */
bool hs_limit_growth(uint64_t grant)
{
    struct rlimit limit;
    uint64_t mapped = (uint64_t)hs_task_status(0, "VmData") * 1024;
    if (getrlimit(RLIMIT_DATA, &limit) != 0)
        return false;
    limit.rlim_cur = MIN(limit.rlim_cur, mapped + grant);
    return setrlimit(RLIMIT_DATA, &limit) == 0;
}

/* So that no one who looks for our command line finds two processes. /proc/self/stat says where it is kept. */
static void take_own_name(void)
{
    enum { FIELD_AFTER_NAME = 3, START_FIELD = 48 };
    prctl(PR_SET_NAME, CHILD_NAME);
    g_autofree char *text = hs_kernel_text("/proc/self/stat");
    g_auto(GStrv) fields = g_strsplit(*text ? strrchr(text, ')') + 2 : "", " ", -1);
    if (g_strv_length(fields) < START_FIELD - FIELD_AFTER_NAME + 2)
        return;
    uint64_t start = g_ascii_strtoull(fields[START_FIELD - FIELD_AFTER_NAME], NULL, 10);
    uint64_t end = g_ascii_strtoull(fields[START_FIELD - FIELD_AFTER_NAME + 1], NULL, 10);
    if (start < end)
        strncpy(GSIZE_TO_POINTER(start), CHILD_NAME, end - start - 1);
}

/* Outside a cgroup, the scheduler may share the cores among sessions first, so the child needs one of its own. */
static void give_way(void)
{
    setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), LOW_PRIORITY));
    g_auto(hs_descriptor) group = setsid() < 0 ? -1 : open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC);
    G_GNUC_UNUSED ssize_t written = write(group, G_STRINGIFY(LOW_PRIORITY), strlen(G_STRINGIFY(LOW_PRIORITY)));
}

static G_NORETURN void serve(struct hs_confined side, hs_confined_work *work, void *context)
{
    /* A copy of a descriptor would keep a ledger claimed, a port bound or a client waiting. */
    side.socket = dup2(side.socket, CHILD_SOCKET);
    closefrom(CHILD_SOCKET + 1);
    hs_exit_on_exhaustion("");
    hs_volunteer_for_oom_kill();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    take_own_name();
    if (side.gives_way)
        give_way();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGBUS); /* the readers of mapped files handle it */
    sigprocmask(SIG_UNBLOCK, &faults, NULL);

    for (bool good = hs_limit_growth(side.grant), unused; good; side.patience = IDLE_LOOKS) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) question = receive_parcel(&side, &unused);
        if (!question)
            break;
        g_autoptr(GBytes) answer = work(context, question, &error);
        if (!answer)
            answer = g_bytes_new_static(error->message, strlen(error->message));
        good = send_parcel(&side, answer, error != NULL) && !error;
    }
    _exit(0);
}

struct hs_confined *hs_confined_start(hs_confined_work *work, void *context, bool gives_way, GError **error)
{
    struct hs_confined side = {.cgroup = hs_cgroup_own(""), .patience = STALLED_LOOKS};
    side.gives_way = gives_way && hs_now() >= __atomic_load_n(&saturated_until, __ATOMIC_RELAXED);
    g_autofree char *folder = side.cgroup.folder;
    int ends[2];
    if (!(side.grant = grant_in(&side.cgroup))) {
        (void)hs_fail(error, HS_CONFINED_NO_ROOM);
        return NULL;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        (void)hs_fail(error, "cannot make a socket: %s", g_strerror(errno));
        return NULL;
    }
    g_auto(hs_descriptor) ours = ends[0], theirs = ends[1];
    if ((side.pid = fork()) < 0) {
        (void)hs_fail(error, "cannot start a process: %s", g_strerror(errno));
        return NULL;
    }
    side.socket = side.pid ? g_steal_fd(&ours) : theirs;
    if (side.pid == 0)
        serve(side, work, context);
    clock_getcpuclockid(side.pid, &side.clock);
    side.cgroup.folder = g_steal_pointer(&folder);
    return g_memdup2(&side, sizeof side);
}

bool hs_confined_has_ended(const struct hs_confined *child)
{
    return poll(&(struct pollfd){.fd = child->socket}, 1, 0) > 0;
}

/* Gives its status. Where SIGCHLD is ignored, the id of a child that has ended may be another process's by now.
 * One that stood still may be waiting for a disk, where no signal ends it. */
static int end(struct hs_confined *child)
{
    int status = 0;
    if (child->pid && !hs_confined_has_ended(child))
        kill(child->pid, SIGKILL);
    if (child->pid)
        TEMP_FAILURE_RETRY(waitpid(child->pid, &status, child->stalled ? WNOHANG : 0));
    child->pid = 0;
    return status;
}

static void explain_end(struct hs_confined *child, GError **error)
{
    int status = end(child);
    if (child->stalled)
        (void)hs_fail(error, "the process that was to do it stood still");
    else if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
        (void)hs_fail(error, "the process that was to do it failed: %s", g_strsignal(WTERMSIG(status)));
    else
        (void)hs_fail(error, HS_CONFINED_NO_ROOM);
}

GBytes *hs_confined_ask(struct hs_confined *child, GBytes *question, GError **error)
{
    bool is_error = false;
    g_autoptr(GBytes) answer = send_parcel(child, question, false) ? receive_parcel(child, &is_error) : NULL;
    if (!answer)
        explain_end(child, error);
    else if (is_error)
        (void)hs_fail(error, "%s", (const char *)g_bytes_get_data(answer, NULL));
    return is_error ? NULL : g_steal_pointer(&answer);
}

void hs_confined_free(struct hs_confined *child)
{
    if (!child)
        return;
    end(child);
    close(child->socket);
    g_free(child->cgroup.folder);
    g_free(child);
}

struct call {
    GBytes *(*work)(void *context, GError **error);
    void *context;
};

static GBytes *make_call(void *context, GBytes *question G_GNUC_UNUSED, GError **error)
{
    const struct call *call = context;
    return call->work(call->context, error);
}

GBytes *hs_call_confined(GBytes *(*work)(void *context, GError **error), void *context, GError **error)
{
    struct hs_confined *child = hs_confined_start(make_call, &(struct call){work, context}, false, error);
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    GBytes *result = child ? hs_confined_ask(child, nothing, error) : NULL;
    hs_confined_free(child);
    return result;
}
