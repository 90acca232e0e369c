/* Prints the median milliseconds that starting a process, or forking, takes until the child has been waited for.
 *
 *   lifecycle start          runs /bin/true
 *   lifecycle fork           forks with 1 GiB live, from 32 stacks
 *   lifecycle fork parent    the same, but only until fork returns in the parent
 *   lifecycle fork exec      the child runs /bin/true, without a profiler
 *   lifecycle fork ledger    the child calls setsid, and so needs a ledger */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TRIES = 51, BLOCK = 64 * 1024, BLOCKS = (1 << 30) / BLOCK };

static void *volatile kept;

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static __attribute__((noinline)) void allocate(int frames)
{
    if (frames > 0)
        allocate(frames - 1);
    else
        kept = malloc(BLOCK);
}

int main(int count, char **arguments)
{
    int forks = count > 1 && strcmp(arguments[1], "fork") == 0;
    const char *variant = count > 2 ? arguments[2] : "";
    for (int i = 0; forks && i < BLOCKS; i++)
        allocate(i % 32);
    double times[TRIES];
    for (int i = 0; i < TRIES; i++) {
        double start = milliseconds();
        pid_t child = forks ? fork() : -1;
        if (child == 0 && strcmp(variant, "exec") == 0)
            execle("/bin/true", "true", NULL, (char *[]){NULL});
        if (child == 0 && strcmp(variant, "ledger") == 0)
            setsid();
        if (child == 0)
            _exit(0);
        if (!forks)
            posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ);
        double returned = milliseconds();
        if (child < 0 || waitpid(child, NULL, 0) != child)
            return 1;
        times[i] = (strcmp(variant, "parent") == 0 ? returned : milliseconds()) - start;
    }
    qsort(times, TRIES, sizeof *times, compare);
    printf("%.4f\n", times[TRIES / 2]);
    return 0;
}
