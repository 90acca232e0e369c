/* A timer's handler forks, wherever it has interrupted the allocations, and the child returns there and carries on.
 * It may be in the middle of a sample, with pointers into state that its profiler has just replaced or given up. */
#include "host.h"

#include <sys/time.h>

enum { FORKS = 60 };

static pid_t (*make_child)(void);
static volatile sig_atomic_t forks, is_child;

static void arm(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200 + forks}, NULL);
}

static void on_alarm(int number)
{
    (void)number;
    int saved = errno;
    pid_t child = make_child();
    CHECK(child >= 0, "cannot fork");
    is_child = child == 0;
    if (!is_child) {
        EXPECT_EXIT(child, 0);
        if (++forks < FORKS)
            arm();
    }
    errno = saved;
}

static void storm(pid_t (*how)(void))
{
    make_child = how;
    forks = 0;
    arm();
    while (forks < FORKS && !is_child)
        churn_bytes(MIB);
    churn_bytes(2 * MIB);
    if (is_child)
        _exit(0);
}

int main(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    stage("fork");
    storm(fork);
    stage("_Fork");
    storm(_Fork);
    stage("fork with no descriptor to spare");
    set_limit(RLIMIT_NOFILE, 3);
    storm(fork);
    return passed();
}
