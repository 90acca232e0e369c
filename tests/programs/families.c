/* Makes descendants in every way. Each function named *_keeps holds 16 MiB. */
#include "tests/programs/program.h"

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>

enum { NOBODY = 65534 };

typedef void *block;

#define KEEPER(name) \
    SITE block name(void) \
    { \
        return malloc(16 * MIB); \
    }

KEEPER(parent_keeps)
KEEPER(child_frees)
KEEPER(parent_frees)
KEEPER(child_keeps)
KEEPER(grandchild_keeps)
KEEPER(image_keeps)

static void in_child(pid_t child, void (*work)(void))
{
    if (child == 0) {
        work();
        _exit(0);
    }
    EXPECT_EXIT(child, 0);
}

static void keep_in_child(void)
{
    child_keeps();
}

static void keep_in_grandchild(void)
{
    grandchild_keeps();
}

static void inherit_through(pid_t (*make)(void))
{
    parent_keeps();
    void *for_child = child_frees(), *for_parent = parent_frees();
    pid_t child = make();
    free(child == 0 ? for_child : for_parent);
    if (child == 0) {
        child_keeps();
        in_child(make(), keep_in_grandchild);
        _exit(0);
    }
    EXPECT_EXIT(child, 0);
}

static pid_t raw_clone(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static void by_fork(void)
{
    inherit_through(fork);
}

static void by_raw_clone(void)
{
    inherit_through(raw_clone);
}

static void image(void)
{
    image_keeps();
}

static char *image_arguments[] = {"families", "image", NULL};

static void by_spawning(void)
{
    const char *path = own_path();
    parent_keeps();
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0) {
        execv(path, image_arguments);
        _exit(1);
    }
    EXPECT_EXIT(child, 0);
    CHECK(posix_spawn(&child, path, NULL, NULL, image_arguments, environ) == 0, "posix_spawn failed");
    EXPECT_EXIT(child, 0);
    execv(path, image_arguments);
}

static void daemonise(void)
{
    parent_keeps();
    if (must_fork() != 0 || setsid() < 0 || must_fork() != 0)
        _exit(0);
    closefrom(0);
    CHECK(chdir("/") == 0, "chdir failed");
    sleep_ms(500);
    child_keeps();
}

static void become_nobody(void)
{
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0, "cannot change the user");
}

static void change_user(void)
{
    become_nobody();
    parent_keeps();
    in_child(must_fork(), keep_in_child);
}

static void jail(void)
{
    CHECK(mkdir("jail", 0755) == 0 && chroot("jail") == 0 && chdir("/") == 0, "cannot enter a jail");
    change_user();
}

/* A filter that kills for any opening of a file, installed as libseccomp does it. */
static void sandbox(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "prctl failed");
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0, "seccomp failed");
    parent_keeps();
    in_child(must_fork(), keep_in_child);
}

static void probe_for_filters(void)
{
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) != 0 && errno == EFAULT, "there are no filters");
    struct sock_fprog empty = {0};
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &empty) != 0, "an empty filter was accepted");
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &empty) != 0, "an empty filter was accepted");
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, &empty) != 0 && errno == EINVAL,
          "strict mode took a filter");
    by_fork();
}

static void clone_with_descriptors(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0, "setrlimit failed");
    in_child(raw_clone(), keep_in_grandchild);
}

static void fork_without_descriptors(void)
{
    parent_keeps();
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 64}) == 0, "setrlimit failed");
    in_child(must_fork(), clone_with_descriptors);
}

static void as_init(void)
{
    CHECK(getpid() == 1, "this is not PID 1");
    parent_keeps();
    pid_t child;
    CHECK(posix_spawn(&child, own_path(), NULL, NULL, image_arguments, environ) == 0, "posix_spawn failed");
    EXPECT_EXIT(child, 0);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, "there is a child that it never made");
}

static void do_nothing(void)
{
}

/* Blocks of no bytes pass through the hooks, and are never sampled at the usual interval. */
static void allocate_nothing(void)
{
    for (int i = 0; i < 100; i++)
        free(realloc(calloc(1, 0), 0));
}

static void fork_again(void)
{
    in_child(must_fork(), allocate_nothing);
}

static void fork_many(void)
{
    parent_keeps();
    for (int i = 0; i < 2000; i++)
        in_child(must_fork(), i % 2 ? fork_again : allocate_nothing);
}

/* As fork, for a child that puts off its ledger, since the one before it has ended. */
static pid_t fork_waiting(void)
{
    in_child(must_fork(), do_nothing);
    return must_fork();
}

static void by_waiting_fork(void)
{
    inherit_through(fork_waiting);
}

static void await_file(const char *path)
{
    for (int i = 0; access(path, F_OK) != 0; i++) {
        CHECK(i < 12000, "no %s", path);
        sleep_ms(10);
    }
}

/* It leaves no sign of being a daemon, and allocates only once the file `go` is there. */
static void quiet_daemon(void)
{
    parent_keeps();
    if (fork_waiting() != 0)
        _exit(0);
    closefrom(0);
    await_file("go");
    child_keeps();
}

/* These never allocate. */
static void idle_daemons(void)
{
    parent_keeps();
    if (fork_waiting() != 0) {
        in_child(must_fork(), do_nothing);
        CHECK(daemon(1, 1) == 0, "daemon failed");
    } else if (setsid() < 0 || must_fork() != 0) {
        _exit(0);
    }
    closefrom(0);
    await_file("go");
}

static void idle_workers(void)
{
    for (int i = 0; i < 100 && must_fork() != 0; i++)
        continue;
    closefrom(0);
    await_file("go");
}

static void killed_child(void)
{
    parent_keeps();
    pid_t child = fork_waiting();
    if (child == 0) {
        child_keeps();
        raise(SIGKILL);
    }
    CHECK(waitpid(child, NULL, 0) == child, "waitpid failed");
}

static void keep_in_jail(void)
{
    CHECK(mkdir("jail", 0755) == 0 && chroot("jail") == 0, "cannot enter a jail");
    child_keeps();
}

static void keep_without_descriptors(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0, "setrlimit failed");
    child_keeps();
}

static void keep_as_nobody(void)
{
    become_nobody();
    child_keeps();
}

static void confined_children(void)
{
    in_child(fork_waiting(), keep_in_jail);
    in_child(fork_waiting(), keep_without_descriptors);
    in_child(fork_waiting(), keep_as_nobody);
}

static void spawn_true(void)
{
    pid_t child;
    CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0, "posix_spawn failed");
    EXPECT_EXIT(child, 0);
}

static void spawn_from_children(void)
{
    for (int i = 0; i < 30; i++)
        in_child(must_fork(), spawn_true);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        {"fork", by_fork},
        {"raw-clone", by_raw_clone},
        {"spawn", by_spawning},
        {"image", image},
        {"daemon", daemonise},
        {"change-user", change_user},
        {"jail", jail},
        {"sandbox", sandbox},
        {"init", as_init},
        {"probe", probe_for_filters},
        {"no-descriptors", fork_without_descriptors},
        {"many", fork_many},
        {"waiting", by_waiting_fork},
        {"quiet-daemon", quiet_daemon},
        {"idle-daemons", idle_daemons},
        {"idle-workers", idle_workers},
        {"killed", killed_child},
        {"confined", confined_children},
        {"spawning-children", spawn_from_children},
    };
    return run_scenario(scenarios, COUNT(scenarios), arguments[count - 1]);
}
