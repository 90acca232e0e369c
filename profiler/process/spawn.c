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
#include "profiler/ledger/presence.h"
#include "profiler/os/libc.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/process/configuration.h"
#include "profiler/process/folder.h"

#define REAPER_SUFFIX ".reaper"
#define REMEDY "use `heapsip run`, or run `heapsip collect` beside it"

#define LONGEST_PAUSE (600 * HS_SECOND)

enum { STACK_BYTES = 32 * 1024 };

/* As at the start: the host may since have changed its user, and overwritten its environment with a title. */
static char **environment;
static long first_user;
static uint64_t next_look, pause_after_launch = HS_SECOND;

/* Shared with the two short-lived processes that lead to the collector. */
struct launch {
    _Alignas(16) char middle_stack[STACK_BYTES], last_stack[STACK_BYTES];
    char library[PATH_MAX], command[PATH_MAX];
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
    launch->error = HS_SYSTEM_CALL(execve, launch->command, arguments, environment);
    return 1;
}

static bool find_command(struct launch *launch)
{
    return hs_absolute_path(launch->command, PATH_MAX, hs_configuration.working_folder, hs_objects_self()->l_name) &&
           realpath(launch->command, launch->library) &&
           hs_absolute_path(launch->command, PATH_MAX, launch->library, "../../bin/heapsip");
}

/* Ends at once, which leaves the collector to init. Finding the command needs more stack than the host may have. */
static int start_orphan(void *argument)
{
    struct launch *launch = argument;
    if (!find_command(launch))
        launch->error = -ENOENT;
    else if (clone(become_collector, launch->last_stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, launch) < 0)
        launch->error = -errno;
    return 0;
}

static void launch_collector(struct launch *launch)
{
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

static long open_state_file(long folder, const char *suffix, int flags)
{
    return HS_SYSTEM_CALL(openat, folder, name_with(suffix).text, flags | O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                          0600);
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
    static bool has_warned;
    long marker = has_warned ? -EEXIST : open_state_file(folder, REAPER_SUFFIX, O_CREAT);
    if (marker < 0)
        return;
    has_warned = true;
    HS_SYSTEM_CALL(close, marker);
    hs_presence_show(folder, name_with(REAPER_SUFFIX).text, LOCK_SH, 0);
}

static bool is_warned(long folder)
{
    long marker = open_state_file(folder, REAPER_SUFFIX, 0);
    if (marker < 0)
        return false;
    bool is_held = hs_presence_is_shown(marker);
    if (!is_held)
        HS_SYSTEM_CALL(unlinkat, folder, name_with(REAPER_SUFFIX).text, 0);
    HS_SYSTEM_CALL(close, marker);
    return is_held;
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

static bool spawn_with(long folder, long lock, bool may_complain)
{
    const char *obstacle = NULL;
    if (children_change_namespace()) {
        obstacle = "this process's children go to another PID namespace";
    } else if (adopts_orphans()) {
        obstacle = "this process adopts orphans (it is PID 1 or a subreaper)";
        warn_descendants(folder);
    }
    if (obstacle && may_complain)
        HS_COMPLAIN(obstacle, ", so it starts no collector; " REMEDY);
    struct launch *launch = obstacle || !environment || is_warned(folder) ? NULL : hs_map(sizeof *launch);
    if (!launch)
        return false;
    launch->lock = lock;
    launch_collector(launch);
    long error = launch->error;
    if (error && may_complain)
        HS_COMPLAIN("cannot start the collector ", launch->command, ": ", hs_error_text((int)-error),
                    "; `heapsip collect` can still write the profiles");
    hs_unmap(launch, sizeof *launch);
    HS_STORE(next_look, hs_coarse_time() + pause_after_launch);
    pause_after_launch = HS_MIN(2 * pause_after_launch, LONGEST_PAUSE);
    return error == 0;
}

static bool spawn_unless_elected(long folder, bool may_complain)
{
    long lock = open_state_file(folder, HS_LOCK_SUFFIX, O_CREAT);
    if (lock < 0)
        return false;
    bool runs = HS_SYSTEM_CALL(flock, lock, LOCK_EX | LOCK_NB) != 0 || spawn_with(folder, lock, may_complain);
    HS_SYSTEM_CALL(close, lock);
    return runs;
}

static char **copy_environment(void)
{
    size_t count = 0, bytes = 0;
    for (char **entry = hs_environment(); *entry; entry++, count++)
        bytes += strlen(*entry) + 1;
    char **copy = hs_map((count + 1) * sizeof *copy + bytes), **place = copy;
    if (!copy)
        return NULL;
    char *text = (char *)(copy + count + 1);
    for (char **entry = hs_environment(); *entry; entry++)
        if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            text = stpcpy(*place++ = text, *entry) + 1;
    return copy;
}

bool hs_spawn_collector(long folder)
{
    environment = copy_environment();
    first_user = HS_SYSTEM_CALL(geteuid);
    return spawn_unless_elected(folder, true);
}

bool hs_spawn_is_due(void)
{
    uint64_t due = HS_LOAD(next_look), now = hs_coarse_time();
    return environment && now >= due && HS_REPLACE(next_look, due, now + HS_SECOND);
}

/* Another user's collector would win the election, and then be unable to write the profiles. */
void hs_spawn_again(long folder)
{
    if (HS_SYSTEM_CALL(geteuid) == first_user)
        spawn_unless_elected(folder, false);
}
