/* Leaks 50 MB in about two seconds, from two calls in one function. Tests compile and strip it in many ways. With an
 * argument it then makes that file, and waits to be killed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *volatile last_order;
static void *orders[1000];

#ifdef NEXT_RELEASE
int new_feature(int number)
{
    return number * number + getpid();
}
#endif

static inline __attribute__((always_inline)) void *remember_order(size_t size)
{
    return last_order = malloc(size); /* LINE remember_order */
}

static __attribute__((noinline)) void serve(int round)
{
    orders[2 * round] = memset(remember_order(40000), 1, 40000);
    orders[2 * round + 1] = memset(remember_order(60000), 1, 60000);
    usleep(4000);
}

int main(int count, char **arguments)
{
    for (int round = 0; round < 500; round++)
        serve(round);
    if (count > 1 && fopen(arguments[1], "w"))
        pause();
    return orders[0] == NULL;
}
