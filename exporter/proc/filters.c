#include "exporter/proc/filters.h"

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
#include "exporter/proc/status.h"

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
static _Noreturn void try_calls(const struct hs_call_list *list)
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
    for (size_t i = 0; i < list->count; i++)
        for (long word = -1; word <= (PROT_READ | PROT_WRITE | PROT_EXEC); word++)
            syscall(list->calls[i].number, word, word, word, word, word, word);
    _exit(0);
}

static bool are_our_filters_mild(struct hs_call_list *list)
{
    if (list->under_our_filters == HS_UNTRIED) {
        int status = -1;
        pid_t probe = fork();
        if (probe == 0)
            try_calls(list);
        if (probe > 0)
            waitpid(probe, &status, 0);
        list->under_our_filters = status == 0 ? HS_TRIED_MILD : HS_TRIED_HARSH;
    }
    return list->under_our_filters == HS_TRIED_MILD;
}

bool hs_task_is_plainly_free(pid_t task, struct hs_call_list *list)
{
    return hs_task_status(task, "Seccomp") == SECCOMP_MODE_DISABLED ||
           (has_our_filters(task) && are_our_filters_mild(list));
}

bool hs_task_read_filters(pid_t task, const struct hs_call_list *list, const struct hs_named_call **punished)
{
    struct sock_filter steps[BPF_MAXINSNS];
    *punished = NULL;
    for (long index = 0; !*punished; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, task, index, steps);
        if (count < 0)
            return errno == ENOENT && index > 0;
        for (size_t i = 0; i < list->count && !*punished; i++)
            if (hs_filter_may_punish(steps, (size_t)count, list->calls[i].number))
                *punished = &list->calls[i];
    }
    return true;
}
