/* Presses on the library's limits of memory, room and time. */
#include "tests/programs/program.h"

static void (*bottom)(void);

SITE void turn_left(uint32_t path, int turns);
SITE void turn_right(uint32_t path, int turns);

/* Each path gives another stack. */
static inline __attribute__((always_inline)) void descend(uint32_t path, int turns)
{
    if (turns == 0)
        bottom();
    else if (path & 1)
        turn_left(path >> 1, turns - 1);
    else
        turn_right(path >> 1, turns - 1);
}

void turn_left(uint32_t path, int turns)
{
    descend(path, turns);
}

void turn_right(uint32_t path, int turns)
{
    descend(path, turns);
}

SITE void churn_once(void)
{
    free(malloc(100 * KIB));
}

SITE void late_leak(void)
{
    keep_blocks(100, MIB);
}

static void *visit_new_stacks(void *unused)
{
    static uint32_t next_path;
    for (int i = 0; i < 100; i++)
        descend(BUMP(next_path), 24);
    return unused;
}

static long resident_kib(void)
{
    return status_field("RssAnon:") + status_field("RssShmem:");
}

/* Prints its resident KiB after each 100,000 new stacks and 1,000 threads. */
static void soak(void)
{
    bottom = churn_once;
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 250; i++) {
            pthread_t threads[4];
            for (size_t j = 0; j < COUNT(threads); j++)
                threads[j] = start_thread(visit_new_stacks, NULL);
            for (size_t j = 0; j < COUNT(threads); j++)
                join_thread(threads[j]);
        }
        printf("%ld\n", resident_kib());
    }
    late_leak();
}

SITE void keep_one(void)
{
    keep_blocks(1, 256 * KIB);
}

/* 8 GiB, untouched, from 1,024 stacks. */
static void large_heap(void)
{
    bottom = keep_one;
    for (uint32_t i = 0; i < 32768; i++)
        descend(i, 10);
    printf("%ld\n", resident_kib());
}

SITE void many_blocks(void)
{
    keep_blocks(1000000, 100);
}

SITE void keep_small(void)
{
    keep_blocks(1, 100);
}

static void many_stacks(void)
{
    bottom = keep_small;
    for (uint32_t i = 0; i < 5000; i++)
        descend(i, 24);
}

/* Prints the bytes that it allocated in four seconds. */
static void storm(void)
{
    struct timespec start, now;
    size_t total = 0;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        for (int i = 0; i < 1000; i++, total += 100 * KIB)
            churn_once();
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 4000);
    printf("%zu\n", total);
}

SITE void fill_up(void)
{
    const char *call = getenv("CALL") ?: "malloc";
    while (*call == 'c' ? calloc(10, 10) : *call == 'r' ? realloc(NULL, 100) : malloc(100))
        continue;
}

/* The block that is refused is tiny, so it is almost surely no sample. */
static void own_limit(void)
{
    set_limit(RLIMIT_AS, (size_t)status_field("VmSize:") * KIB + 32 * MIB);
    fill_up();
    _exit(0);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        {"soak", soak},   {"large-heap", large_heap}, {"many-blocks", many_blocks}, {"many-stacks", many_stacks},
        {"storm", storm}, {"own-limit", own_limit}};
    return run_scenario(scenarios, COUNT(scenarios), arguments[count - 1]);
}
