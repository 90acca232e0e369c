/* Does what its arguments say, in order, so that a test knows its heap at each moment:
 *   hold=MIB  churn=MIB  map=MIB  pid=FILE (writes it)  await=FILE  leak=FILE (until that exists)
 * Other words are ignored. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, LEAKED_BLOCK = 4096, PAUSE_MICROSECONDS = 10000, LIFETIME_SECONDS = 300 };

static void *volatile latest;

static __attribute__((noinline)) void hold_blocks(long count)
{
    while (count-- > 0)
        latest = malloc(MIB);
}

static __attribute__((noinline)) void churn_blocks(long count)
{
    while (count-- > 0)
        free(latest = malloc(MIB));
}

static __attribute__((noinline)) void map_pages(long count)
{
    latest = mmap(NULL, (size_t)count * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static __attribute__((noinline)) void await(const char *path, size_t leak)
{
    while (access(path, F_OK) != 0) {
        if (leak)
            latest = malloc(leak);
        usleep(PAUSE_MICROSECONDS);
    }
}

static void write_pid(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    dprintf(file, "%d", getpid());
    close(file);
}

int main(int count, char **words)
{
    alarm(LIFETIME_SECONDS);
    for (int i = 1; i < count; i++) {
        const char *word = words[i], *value = word + strcspn(word, "=") + (strchr(word, '=') != NULL);
        if (strncmp(word, "hold=", 5) == 0)
            hold_blocks(strtol(value, NULL, 10));
        else if (strncmp(word, "churn=", 6) == 0)
            churn_blocks(strtol(value, NULL, 10));
        else if (strncmp(word, "map=", 4) == 0)
            map_pages(strtol(value, NULL, 10));
        else if (strncmp(word, "pid=", 4) == 0)
            write_pid(value);
        else if (strncmp(word, "await=", 6) == 0 || strncmp(word, "leak=", 5) == 0)
            await(value, *word == 'l' ? LEAKED_BLOCK : 0);
    }
    return 0;
}
