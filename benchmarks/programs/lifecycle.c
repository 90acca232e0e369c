/* Prints the median milliseconds that starting a process, or forking, takes until the child has been waited for.
 *
 *   lifecycle start          runs /bin/true
 *   lifecycle fork           forks with 1 GiB live, from 32 stacks
 *   lifecycle fork touched   the same, with all of it resident
 *   lifecycle fork parent    the same as the second, but only until fork returns in the parent */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TRIES = 15, BLOCK = 64 * 1024, BLOCKS = (1 << 30) / BLOCK };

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

static __attribute__((noinline)) void allocate(int frames, int touched)
{
    if (frames > 0)
        allocate(frames - 1, touched);
    else
        kept = memset(malloc(BLOCK), 1, touched ? BLOCK : 0);
}

int main(int count, char **arguments)
{
    int forks = count > 1 && strcmp(arguments[1], "fork") == 0;
    const char *variant = count > 2 ? arguments[2] : "";
    for (int i = 0; forks && i < BLOCKS; i++)
        allocate(i % 32, strcmp(variant, "touched") == 0);
    double times[TRIES];
    for (int i = 0; i < TRIES; i++) {
        double start = milliseconds();
        pid_t child = forks ? fork() : -1;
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
