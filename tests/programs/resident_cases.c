/* Puts memory where no sampled block is, says "ready", and waits for the end of its input. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/programs/program.h"

enum { BYTES = 64 * MIB, OPEN = PROT_READ | PROT_WRITE };

static void rest(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

static void fragments(void)
{
    enum { SIZE = 1024, COUNT = BYTES / SIZE };
    static char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = memset(malloc(SIZE), 1, SIZE);
    for (int i = 0; i < COUNT; i++)
        if (i % 4)
            free(blocks[i]);
    rest();
}

/* The kernel may well merge these two into one region. */
static void unseen_beside_an_untouched_block(void)
{
    keep_blocks(1, (size_t)8 * BYTES);
    memset((void *)syscall(SYS_mmap, NULL, BYTES, OPEN, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, BYTES);
    rest();
}

static void shared(void)
{
    int file = memfd_create("segment", 0);
    CHECK(ftruncate(file, BYTES) == 0, "ftruncate failed");
    memset(mmap(NULL, BYTES, OPEN, MAP_SHARED, file, 0), 1, BYTES);
    memset(mmap(NULL, BYTES, OPEN, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, BYTES / 2);
    memset(mmap(NULL, BYTES, OPEN, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, BYTES / 4);
    rest();
}

/* After a line of input, the child writes to half of what it inherited, and to as much that is new. */
static void copied(void)
{
    char *table = memset(malloc(BYTES), 1, BYTES);
    if (fork() == 0) {
        getchar();
        memset(table, 2, BYTES / 2);
        memset(malloc(BYTES / 2), 1, BYTES / 2);
        rest();
    }
    wait(NULL);
}

int main(int count, char **words)
{
    static const struct scenario scenarios[] = {
        {"fragments", fragments}, {"unseen", unseen_beside_an_untouched_block}, {"shared", shared}, {"copied", copied}};
    return run_scenario(scenarios, sizeof scenarios / sizeof *scenarios, count > 1 ? words[1] : NULL);
}
