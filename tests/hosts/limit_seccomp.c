/* After start-up, installs a seccomp filter that kills the process on any system call
 * beyond what glibc's malloc and threads need plus write and exit. Opening a file, using
 * a pipe or asking for the pid is then fatal, in malloc or at exit. */
#include "host.h"

#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

int main(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(mremap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(futex),
        ALLOW(getrandom),
        ALLOW(write),
        ALLOW(exit),
        ALLOW(exit_group),
        ALLOW(rt_sigprocmask),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {COUNT(rules), rules};
    struct timespec nap = {linger_ms() / 1000, linger_ms() % 1000 * 1000000};
    int never_woken = 0;

    free(malloc(100));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        left_out("the filter: seccomp is not available here");

    stage("allocation under the filter");
    churn();
    syscall(SYS_futex, &never_woken, FUTEX_WAIT_PRIVATE, 0, &nap); /* lingers */
    churn();
    stage("exit under the filter");
    return passed();
}
