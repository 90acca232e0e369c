#include "profiler/process/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "profiler/ledger/ledger.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/process/configuration.h"
#include "profiler/process/folder.h"

#define REAPER_SUFFIX ".reaper"
#define REMEDY "use `heapsip run`, or run `heapsip collect` beside it"

enum { STACK_BYTES = 16 * 1024, MOST_VARIABLES = 4096 };

/* Shared with the two short-lived processes that lead to the collector. */
struct launch {
    _Alignas(16) char middle_stack[STACK_BYTES], last_stack[STACK_BYTES];
    char library[PATH_MAX], command[PATH_MAX];
    char *environment[MOST_VARIABLES];
    long lock;
    long error;
};

static void close_from(long first)
{
    if (HS_SYSTEM_CALL(close_range, first, ~0u, 0) == 0)
        return;
    for (long descriptor = first, end = (long)HS_MIN(hs_soft_limit(RLIMIT_NOFILE), 65536); descriptor < end;
         descriptor++)
        HS_SYSTEM_CALL(close, descriptor);
}

static int become_collector(void *argument)
{
    struct launch *launch = argument;
    HS_SYSTEM_CALL(setsid);
    HS_SYSTEM_CALL(dup3, launch->lock, HS_COLLECTOR_LOCK_DESCRIPTOR, 0);
    HS_SYSTEM_CALL(fcntl, HS_COLLECTOR_LOCK_DESCRIPTOR, F_SETFD, 0);
    close_from(HS_COLLECTOR_LOCK_DESCRIPTOR + 1);
    for (int descriptor = 0; descriptor < HS_COLLECTOR_LOCK_DESCRIPTOR; descriptor++) {
        HS_SYSTEM_CALL(close, descriptor);
        HS_SYSTEM_CALL(openat, AT_FDCWD, "/dev/null", O_RDWR);
    }
    const char *arguments[] = {launch->command,
                               "collect",
                               "--detached",
                               "--out",
                               hs_configuration.out,
                               hs_configuration.ledgers_named ? "--ledgers" : NULL,
                               hs_configuration.ledgers,
                               NULL};
    hs_set_signal_mask(SIG_SETMASK, 0);
    launch->error = HS_SYSTEM_CALL(execve, launch->command, arguments, launch->environment);
    return 1;
}

/* Ends at once, which leaves the collector to init. */
static int start_orphan(void *argument)
{
    struct launch *launch = argument;
    if (clone(become_collector, launch->last_stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, launch) < 0)
        launch->error = -errno;
    return 0;
}

static void launch_collector(struct launch *launch)
{
    if (!realpath(hs_objects_self()->l_name, launch->library) ||
        !hs_absolute_path(launch->command, PATH_MAX, launch->library, "../../bin/heapsip")) {
        launch->error = -ENOENT;
        return;
    }
    size_t count = 0;
    for (char **entry = hs_environment(); *entry && count + 1 < MOST_VARIABLES; entry++)
        if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            launch->environment[count++] = *entry;

    /* A child with no exit signal sends no SIGCHLD, and only a wait with __WCLONE sees it. */
    uint64_t mask = hs_set_signal_mask(SIG_SETMASK, UINT64_MAX);
    int middle = clone(start_orphan, launch->middle_stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, launch);
    if (middle < 0)
        launch->error = -errno;
    else
        HS_SYSTEM_CALL(wait4, middle, NULL, __WCLONE, NULL);
    hs_set_signal_mask(SIG_SETMASK, mask);
}

struct file_name {
    char text[32];
};

static struct file_name name_with(const char *suffix)
{
    struct file_name name;
    HS_JOIN(name.text, hs_hexadecimal(hs_configuration.out_key).text, suffix);
    return name;
}

/* A locked descriptor, or an error number negated. */
static long try_lock(long folder, const char *suffix, int open_flags, int kind)
{
    long descriptor = HS_SYSTEM_CALL(openat, folder, name_with(suffix).text,
                                     open_flags | O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    long result = descriptor < 0 ? descriptor : HS_SYSTEM_CALL(flock, descriptor, kind | LOCK_NB);
    if (descriptor >= 0 && result < 0)
        HS_SYSTEM_CALL(close, descriptor);
    return result < 0 ? result : descriptor;
}

static bool adopts_orphans(void)
{
    int is_subreaper = 0;
    HS_SYSTEM_CALL(prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || HS_SYSTEM_CALL(getpid) == 1;
}

/* A collector started by any descendant would become this process's child too, and each would wait for the other to
 * end. So it holds a lock, through a mapping, that tells them to start none. */
static void warn_descendants(long folder)
{
    long marker = try_lock(folder, REAPER_SUFFIX, O_CREAT, LOCK_SH);
    if (marker < 0)
        return;
    HS_SYSTEM_CALL(mmap, 0, HS_PAGE_BYTES, PROT_NONE, MAP_SHARED, marker, 0);
    HS_SYSTEM_CALL(close, marker);
}

static bool is_warned(long folder)
{
    long marker = try_lock(folder, REAPER_SUFFIX, 0, LOCK_EX);
    if (marker >= 0) {
        HS_SYSTEM_CALL(unlinkat, folder, name_with(REAPER_SUFFIX).text, 0);
        HS_SYSTEM_CALL(close, marker);
    }
    return marker == -EWOULDBLOCK;
}

/* After unshare(CLONE_NEWPID), the first child becomes the new PID 1, and its end makes every later fork fail. Until
 * there is one, older kernels have the link lead nowhere. */
static bool children_change_namespace(void)
{
    static const char path[] = "/proc/self/ns/pid_for_children";
    struct stat status = {0};
    if (HS_SYSTEM_CALL(newfstatat, AT_FDCWD, path, &status, 0) == 0)
        return status.st_ino != hs_ledger.header->pid_namespace;
    return HS_SYSTEM_CALL(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static void spawn_with(long folder, long lock)
{
    if (children_change_namespace()) {
        HS_COMPLAIN("this process's children go to another PID namespace, so it starts no collector; " REMEDY);
        return;
    }
    if (adopts_orphans()) {
        HS_COMPLAIN("this process adopts orphans (it is PID 1 or a subreaper), so it starts no collector; " REMEDY);
        warn_descendants(folder);
        return;
    }
    struct launch *launch = is_warned(folder) ? NULL : hs_map(sizeof *launch);
    if (!launch)
        return;
    launch->lock = lock;
    launch_collector(launch);
    if (launch->error)
        HS_COMPLAIN("cannot start the collector ", launch->command, ": ", strerrordesc_np((int)-launch->error),
                    "; `heapsip collect` can still write the profiles");
    hs_unmap(launch, sizeof *launch);
}

void hs_spawn_collector(void)
{
    long folder = hs_folder_open(false);
    if (folder < 0)
        return;
    long lock = try_lock(folder, HS_LOCK_SUFFIX, O_CREAT, LOCK_EX);
    if (lock >= 0) {
        spawn_with(folder, lock);
        HS_SYSTEM_CALL(close, lock);
    }
    HS_SYSTEM_CALL(close, folder);
}
