/* Storms that cost more than the budget, and what must be seen during and after them. */
#include <sys/mman.h>

#include "tests/programs/program.h"

enum { THREADS = 4, STORM_MILLISECONDS = 2500, LEAKED_BLOCKS = 10000, LEAKED_SIZE = 30000, LEAK_STEPS = 25 };

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void storm_of(void (*gust)(void))
{
    for (long end = milliseconds() + STORM_MILLISECONDS; milliseconds() < end;)
        for (int i = 0; i < 100; i++)
            gust();
}

SITE void large_block(void)
{
    free(malloc(8 * MIB));
}

SITE void resize(void)
{
    static __thread void *block;
    static __thread size_t step;
    CHECK((block = realloc(block, 100 * KIB + step++ % 2 * 16)), "realloc failed");
}

SITE void mapping(void)
{
    munmap(mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MIB);
}

/* As a JIT compiler does for each piece of code. */
SITE void protection(void)
{
    static __thread char *code;
    if (!code)
        code = mmap(NULL, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(code, 16 * KIB, PROT_READ | PROT_WRITE);
    mprotect(code, 16 * KIB, PROT_NONE);
}

/* A sample of it weighs its own size at any interval that the budget may choose. */
SITE void huge_block(void)
{
    free(malloc(1024 * MIB));
}

SITE void leak(size_t count)
{
    keep_blocks(count, LEAKED_SIZE);
}

static void (*chosen_gust)(void);

static void *storm_then_leak(void *unused)
{
    storm_of(chosen_gust);
    sleep_ms(1000);
    /* All at once, the leak would be a storm itself on a slow machine. */
    for (int step = 0; step < LEAK_STEPS; step++) {
        leak(LEAKED_BLOCKS / THREADS / LEAK_STEPS);
        sleep_ms(40);
    }
    return unused;
}

static void in_threads(void (*gust)(void))
{
    chosen_gust = gust;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(storm_then_leak, NULL);
    for (size_t i = 0; i < THREADS; i++)
        join_thread(threads[i]);
}

static void blocks(void)
{
    in_threads(large_block);
}

static void resizes(void)
{
    in_threads(resize);
}

static void mappings(void)
{
    in_threads(mapping);
}

static void protections(void)
{
    in_threads(protection);
}

static void huge_blocks(void)
{
    storm_of(huge_block);
}

/* Says when the storm is over, and then allocates nothing until its input ends. */
static void then_idle(void)
{
    storm_of(large_block);
    put(STDOUT_FILENO, "calm\n");
    CHECK(read(STDIN_FILENO, &(char){0}, 1) >= 0, "read failed");
}

/* Leaks 60 MB in the storm's last half second. */
static void leak_within(void)
{
    long start = milliseconds() + STORM_MILLISECONDS - 500;
    for (long leaked = 0; leaked < 2000;) {
        for (int i = 0; i < 100; i++)
            large_block();
        if (milliseconds() > start + leaked / 4)
            leak(1), leaked++;
    }
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {{"blocks", blocks},           {"resizes", resizes},
                                                {"mappings", mappings},       {"protections", protections},
                                                {"huge-blocks", huge_blocks}, {"then-idle", then_idle},
                                                {"leak-within", leak_within}};
    return run_scenario(scenarios, COUNT(scenarios), arguments[count - 1]);
}
