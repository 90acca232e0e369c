/* For each line of input, makes a child and waits for it. Prints the milliseconds that this took, and then those of CPU
 * time in both processes. So two of these can take turns.
 *
 *   lifecycle start                 runs /bin/true
 *   lifecycle fork MIB              forks with that much live, from 32 stacks; the child ends at once
 *   lifecycle fork MIB exec         the child runs /bin/true, without a profiler
 *   lifecycle fork MIB ledger       the child calls setsid, and so needs a ledger */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 64 * 1024, BLOCKS_IN_MIB = 16 };

static void *volatile kept;

static double milliseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double milliseconds_in(struct timeval time)
{
    return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

static __attribute__((noinline)) void allocate(long frames)
{
    if (frames > 0)
        allocate(frames - 1);
    else
        kept = malloc(BLOCK);
}

static pid_t by_spawning(void)
{
    pid_t child = -1;
    posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ);
    return child;
}

static pid_t by_forking(const char *variant)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    if (strcmp(variant, "exec") == 0)
        execle("/bin/true", "true", NULL, (char *[]){NULL});
    if (strcmp(variant, "ledger") == 0)
        setsid();
    _exit(0);
}

int main(int count, char **arguments)
{
    for (long i = 0; count > 2 && i < atol(arguments[2]) * BLOCKS_IN_MIB; i++)
        allocate(i % 32);
    for (char line[8]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        double start = milliseconds(CLOCK_MONOTONIC), used = milliseconds(CLOCK_THREAD_CPUTIME_ID);
        pid_t child = count > 2 ? by_forking(count > 3 ? arguments[3] : "") : by_spawning();
        struct rusage usage;
        if (child < 0 || wait4(child, NULL, 0, &usage) != child)
            return 1;
        used = milliseconds(CLOCK_THREAD_CPUTIME_ID) - used;
        printf("%.4f %.4f\n", milliseconds(CLOCK_MONOTONIC) - start,
               used + milliseconds_in(usage.ru_utime) + milliseconds_in(usage.ru_stime));
    }
    return 0;
}
