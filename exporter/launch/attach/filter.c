#include "exporter/launch/attach/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "exporter/proc/filters.h"
#include "exporter/proc/tracee.h"

#define USE_RUN "start it with `heapsip run` instead"
#define CALL(name) \
    { \
        SYS_##name, #name \
    }

/* Those of the errand, of glibc's dlopen and malloc, and of profiler/ but for starting a collector. */
static const struct hs_named_call needed[] = {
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

bool hs_check_filters_of_thread(pid_t pid, pid_t task, GError **error)
{
    static struct hs_call_list list = {needed, G_N_ELEMENTS(needed), HS_UNTRIED};
    const struct hs_named_call *punished;
    if (hs_task_status(task, "Seccomp") == SECCOMP_MODE_STRICT)
        return hs_fail(error, "process %d is in seccomp's strict mode, which would kill it; " USE_RUN, pid);
    if (hs_task_is_plainly_free(task, &list))
        return true;
    if (!hs_task_read_filters(task, &list, &punished))
        return hs_fail(error,
                       "process %d has a seccomp filter that might kill it, and only root outside any filter can "
                       "read one; run this so (for a container, on its host), or " USE_RUN,
                       pid);
    return !punished ||
           hs_fail(error,
                   "process %d has a seccomp filter that might kill it for calling %s; allow that call, or " USE_RUN,
                   pid, punished->name);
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
