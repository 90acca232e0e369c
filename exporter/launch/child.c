#include "exporter/launch/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "exporter/base/folder.h"
#include "exporter/base/text.h"

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };

void hs_child_prepare(struct hs_child *child)
{
    *child = (struct hs_child){0};
    /* They close again on exec. Until then, they keep our sockets from being taken for stderr. */
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDWR | O_CLOEXEC);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &child->given_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->given_child_action);
    child->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
}

static int explain(const char *program, int cause)
{
    hs_say("%s: %s", program, cause == ENOENT && !strchr(program, '/') ? "command not found" : g_strerror(cause));
    return cause == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
}

/* Gives errno. */
static int execute(const struct hs_child *child, char **command)
{
    /* Starting the collector left a SIGCHLD that is not COMMAND's business. */
    sigset_t only_children;
    sigemptyset(&only_children);
    sigaddset(&only_children, SIGCHLD);
    sigtimedwait(&only_children, NULL, &(struct timespec){0});
    sigaction(SIGCHLD, &child->given_child_action, NULL);
    sigprocmask(SIG_SETMASK, &child->given_mask, NULL);
    execvp(command[0], command);
    return errno;
}

int hs_child_become(const struct hs_child *child, char **command)
{
    return explain(command[0], execute(child, command));
}

/* Whoever waits for COMMAND to close a pipe must not wait for us too. */
static void release_inherited_descriptors(void)
{
    g_auto(hs_descriptor) nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    g_auto(hs_descriptor) folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = hs_folder_list(folder);
    for (guint i = 0; i < names->len; i++) {
        int descriptor = (int)strtol(names->pdata[i], NULL, 10);
        if (descriptor != STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0)
            dup3(nothing, descriptor, O_CLOEXEC);
    }
}

int hs_child_start(struct hs_child *child, char **command)
{
    int report[2], cause = 0;
    if (pipe2(report, O_CLOEXEC) != 0 || (child->pid = fork()) < 0)
        return explain(command[0], errno);
    if (child->pid == 0) {
        cause = execute(child, command);
        _exit(write(report[1], &cause, sizeof cause) < 0 ? CANNOT_EXECUTE : NOT_FOUND);
    }
    close(report[1]);
    bool failed = read(report[0], &cause, sizeof cause) > 0;
    close(report[0]);
    if (failed) {
        waitpid(child->pid, NULL, 0);
        return explain(command[0], cause);
    }
    release_inherited_descriptors();
    return 0;
}

static bool is_job_control_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool reached_child_too(const struct hs_child *child, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    if (signal->ssi_code != SI_KERNEL || getpgid(child->pid) != getpgrp())
        return false;
    /* A hang-up goes to the leader of the session alone, and to a group only once that leader has gone. */
    if (number == SIGHUP || number == SIGCONT)
        return getsid(0) != getpid();
    return number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_job_control_stop(number);
}

static void pass_on(struct hs_child *child, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    child->asked_to_stop |= is_job_control_stop(number);
    bool our_own_doing =
        signal->ssi_code <= 0 && ((pid_t)signal->ssi_pid == child->pid || (pid_t)signal->ssi_pid == getpid());
    if (number == SIGCHLD || our_own_doing || reached_child_too(child, signal))
        return;
    if (signal->ssi_code == SI_QUEUE)
        sigqueue(child->pid, number, (union sigval){.sival_ptr = GSIZE_TO_POINTER(signal->ssi_ptr)});
    else
        kill(child->pid, number);
}

static bool is_in_foreground(void)
{
    g_auto(hs_descriptor) terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

/* As PID 1 we also inherit orphans. */
static void reap(struct hs_child *child)
{
    int status;
    for (pid_t pid; !child->ended && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != child->pid)
            continue;
        child->status = status;
        child->stopped = WIFSTOPPED(status);
        child->ended = WIFEXITED(status) || WIFSIGNALED(status);
    }
}

/* Has the signal's default action happen to us. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

/* Lets the shell see that its job has stopped, and returns when the job is continued. */
static void stop_with(struct hs_child *child)
{
    suffer(WSTOPSIG(child->status));

    /* `fg` continues the whole group, and then the child needs no second SIGCONT. */
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGCONT);
    bool continued = sigtimedwait(&one, NULL, &(struct timespec){0}) == SIGCONT;
    reap(child);
    if (continued && child->stopped)
        kill(child->pid, SIGCONT);
    child->asked_to_stop = child->stopped = false;
}

void hs_child_attend(struct hs_child *child)
{
    for (struct signalfd_siginfo signal; read(child->signals, &signal, sizeof signal) > 0;)
        pass_on(child, &signal);
    reap(child);
    /* Whoever stops the child alone, as with `kill -STOP`, will continue it alone, and we would stay stopped. */
    if (child->stopped && (child->asked_to_stop || (WSTOPSIG(child->status) != SIGSTOP && is_in_foreground())))
        stop_with(child);
}

enum hs_plea hs_child_take_plea(const struct hs_child *child)
{
    enum hs_plea plea = HS_PLEA_NONE;
    for (struct signalfd_siginfo signal; read(child->signals, &signal, sizeof signal) > 0;) {
        uint32_t number = signal.ssi_signo;
        if (number == SIGINT && signal.ssi_code == SI_KERNEL)
            plea = HS_PLEA_CTRL_C;
        else if (number == SIGTERM || number == SIGINT || number == SIGQUIT || number == SIGHUP)
            plea = MAX(plea, HS_PLEA_END);
    }
    return plea;
}

int hs_child_share_fate(const struct hs_child *child)
{
    if (!WIFSIGNALED(child->status))
        return WEXITSTATUS(child->status);
    int number = WTERMSIG(child->status);
    if (number == SIGINT || number == SIGQUIT) {
        prctl(PR_SET_DUMPABLE, 0); /* our core file would replace COMMAND's */
        suffer(number);            /* PID 1 survives this */
    }
    return 128 + number;
}
