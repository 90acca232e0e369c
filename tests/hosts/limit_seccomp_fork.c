/* Forks under a filter that kills for madvise, which neither fork nor a single thread's malloc calls.
 * A profiler's fork handlers must make no such call on either side. */
#include "filter.h"

int main(void)
{
    churn();
    filter_call(SYS_madvise, SECCOMP_RET_KILL_PROCESS);
    stage("a fork under the filter");
    pid_t child = must_fork();
    if (child == 0) {
        churn();
        _exit(0);
    }
    EXPECT_EXIT(child, 0);
    return passed();
}
