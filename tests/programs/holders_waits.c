/* Waits in calls that a careless tracer breaks, and counts queued signals. Ends with 1 if a call fails.
 * On SIGUSR1 it prints "signals N". */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "tests/programs/holders_support.h"

enum { CALLS = 7, LONG_SECONDS = 1000 };

struct link *g_kept;
static atomic_int signals;

static void count_signal(__attribute__((unused)) int signal)
{
    signals++;
}

static void *wait_in(void *call)
{
    int ends[2];
    char byte;
    sigset_t never;
    sigemptyset(&never);
    sigaddset(&never, SIGUSR2);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = LONG_SECONDS}, sizeof(struct timeval));
    intptr_t number = (intptr_t)call;
    long result = number == 0   ? epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1)
                  : number == 1 ? epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, LONG_SECONDS * 1000)
                  : number == 2 ? sigwaitinfo(&never, NULL)
                  : number == 3 ? recv(ends[0], &byte, 1, 0)
                  : number == 4 ? read(ends[1], &byte, 1)
                  : number == 5 ? poll(NULL, 0, LONG_SECONDS * 1000)
                                : (int)sleep(LONG_SECONDS);
    printf("call %d gave %ld: %s\n", (int)number, result, strerror(errno));
    exit(1);
}

int main(void)
{
    g_kept = make_list(100);
    sigset_t all, report;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_t thread;
    for (intptr_t call = 0; call < CALLS; call++)
        pthread_create(&thread, NULL, wait_in, (void *)call);
    signal(SIGRTMIN, count_signal);
    sigemptyset(&report);
    sigaddset(&report, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &report, NULL);
    say_ready();
    for (;;) {
        if (sigwaitinfo(&report, NULL) == SIGUSR1)
            printf("signals %d\n", signals);
        fflush(stdout);
    }
}
