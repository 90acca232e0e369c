/* crowd BLOCKS DEPTH: holds that many small blocks, all from a stack that deep. Then it creates the file `ready`, and
 * waits for the file `go`. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile sink;

static __attribute__((noinline)) void descend(long depth, long blocks)
{
    if (depth > 0)
        descend(depth - 1, blocks);
    for (long i = 0; depth == 0 && i < blocks; i++)
        sink = malloc(16);
    sink = NULL;
}

int main(int count __attribute__((unused)), char **words)
{
    descend(strtol(words[2], NULL, 10), strtol(words[1], NULL, 10));
    close(creat("ready", 0644));
    for (int tries = 0; tries < 12000 && access("go", F_OK) != 0; tries++)
        usleep(10000);
    return 0;
}
