#include "exporter/launch/attach/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exporter/proc/pids.h"
#include "exporter/proc/seccomp.h"
#include "exporter/proc/tracee.h"

#define USE_RUN "start it with `heapsip run` instead"
#define CALL(name) \
    { \
        SYS_##name, #name \
    }

/* Those of the errand, of glibc's dlopen and malloc, and of profiler/ but for starting a collector. */
static const struct {
    int number;
    const char *name;
} needed[] = {
    CALL(mmap),           CALL(munmap),
    CALL(mprotect),       CALL(mremap),
    CALL(madvise),        CALL(brk),
    CALL(openat),         CALL(close),
    CALL(read),           CALL(write),
    CALL(pread64),        CALL(pwrite64),
    CALL(lseek),          CALL(fstat),
    CALL(newfstatat),     CALL(fstatfs),
    CALL(ftruncate),      CALL(fchmod),
    CALL(fchmodat),       CALL(fcntl),
    CALL(flock),          CALL(getcwd),
    CALL(getdents64),     CALL(mkdirat),
    CALL(readlinkat),     CALL(renameat),
    CALL(unlinkat),       CALL(utimensat),
    CALL(memfd_create),   CALL(futex),
    CALL(ppoll),          CALL(getpid),
    CALL(getppid),        CALL(geteuid),
    CALL(getrandom),      CALL(prctl),
    CALL(prlimit64),      CALL(clock_gettime),
    CALL(shmget),         CALL(shmat),
    CALL(shmctl),         CALL(gettid),
    CALL(rt_sigprocmask), CALL(rt_sigtimedwait),
    CALL(rt_sigreturn),   CALL(restart_syscall),
};

/* A container's runtime gives one filter to all that it starts. Whoever has no more than the first process has that. */
static bool has_our_filters(pid_t task)
{
    g_autofree char *name = g_strdup_printf("%d", task);
    long count = hs_task_status(1, "Seccomp_filters");
    return count > 0 && hs_task_status(task, "Seccomp_filters") == count &&
           hs_task_status(0, "Seccomp_filters") == count && hs_namespace_of(name, "pid") == hs_pid_namespace() &&
           hs_namespace_of(name, "mnt") == hs_namespace_of("self", "mnt");
}

/* One more filter makes each call fail before it does anything. A harsher verdict of the others comes first. */
static _Noreturn void try_calls(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    prctl(PR_SET_DUMPABLE, 0L); /* a kill leaves no core file */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
        prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &(struct sock_fprog){G_N_ELEMENTS(steps), steps}) != 0)
        _exit(1);
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        for (long word = -1; word <= (PROT_READ | PROT_WRITE | PROT_EXEC); word++)
            syscall(needed[i].number, word, word, word, word, word, word);
    _exit(0);
}

static bool are_our_filters_mild(void)
{
    static int status = -1;
    pid_t probe = status < 0 ? fork() : -1;
    if (probe == 0)
        try_calls();
    if (probe > 0)
        waitpid(probe, &status, 0);
    return status == 0;
}

bool hs_check_filters_of_thread(pid_t pid, pid_t task, GError **error)
{
    long mode = hs_task_status(task, "Seccomp");
    if (mode == SECCOMP_MODE_STRICT)
        return hs_fail(error, "process %d is in seccomp's strict mode, which would kill it; " USE_RUN, pid);
    struct sock_filter steps[BPF_MAXINSNS];
    for (long index = 0; mode == SECCOMP_MODE_FILTER; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, task, index, steps);
        if (count < 0 && ((errno == ENOENT && index > 0) || (has_our_filters(task) && are_our_filters_mild())))
            break;
        if (count < 0)
            return hs_fail(error,
                           "process %d has a seccomp filter that might kill it, and only root outside any filter can "
                           "read one; run this so (for a container, on its host), or " USE_RUN,
                           pid);
        for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
            if (hs_filter_may_punish(steps, (size_t)count, needed[i].number))
                return hs_fail(error,
                               "process %d has a seccomp filter that might kill it for calling %s; allow that call, "
                               "or " USE_RUN,
                               pid, needed[i].name);
    }
    return true;
}

bool hs_check_filters(pid_t pid, GError **error)
{
    enum { TRIES = 1000 };
    g_autoptr(GArray) tasks = hs_tasks_list(pid);
    g_autoptr(GHashTable) kinds = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < tasks->len; i++) {
        struct hs_thread thread = {.id = g_array_index(tasks, pid_t, i)};
        long mode = hs_task_status(thread.id, "Seccomp");
        void *kind = GSIZE_TO_POINTER(mode ? 4 * hs_task_status(thread.id, "Seccomp_filters") + mode : 0);
        if (!mode || g_hash_table_contains(kinds, kind))
            continue;
        if (mode == SECCOMP_MODE_STRICT)
            return hs_check_filters_of_thread(pid, thread.id, error);
        int code = EAGAIN;
        for (int try = 0; try < TRIES && code == EAGAIN; try++)
            code = hs_tracee_stop(&thread);
        if (code == ESRCH)
            continue;
        if (code)
            return hs_fail_to_stop(error, pid, code);
        bool is_harmless = hs_check_filters_of_thread(pid, thread.id, error);
        hs_tracee_release(&thread, 0);
        if (!is_harmless)
            return false;
        g_hash_table_add(kinds, kind);
    }
    return true;
}
