/* tickers THREADS: a service whose threads wake, allocate and wait in epoll_wait again. For each line of input it
 * prints, since the last one, the longest that any thread was late, in milliseconds, and how many waits failed. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

/* The first threads wake often, so that no stall of the whole process can hide in their waits. */
enum { EAGER_THREADS = 4, EAGER_MILLISECONDS = 1, OTHER_MILLISECONDS = 10 };

static atomic_long latest, failures;

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *tick(void *number)
{
    int events = epoll_create1(0), period = (intptr_t)number < EAGER_THREADS ? EAGER_MILLISECONDS : OTHER_MILLISECONDS;
    for (long before = microseconds(), now;; before = now) {
        failures += epoll_wait(events, &(struct epoll_event){0}, 1, period) != 0;
        free(malloc(1000));
        now = microseconds();
        long late = now - before - period * 1000L, known = latest;
        while (late > known && !atomic_compare_exchange_weak(&latest, &known, late))
            continue;
    }
    return NULL;
}

static void *answer(void *unused)
{
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout))
        printf("%.1f %ld\n", (double)atomic_exchange(&latest, 0) / 1000, atomic_exchange(&failures, 0));
    exit(0);
    return unused;
}

int main(int count, char **words)
{
    pthread_t thread;
    for (intptr_t number = 1; count == 2 && number < strtol(words[1], NULL, 10); number++)
        pthread_create(&thread, NULL, tick, (void *)number);
    pthread_create(&thread, NULL, answer, NULL);
    tick(0);
}
