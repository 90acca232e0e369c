/* Allocation patterns with known totals, for the sampler's statistics at an interval of 16 KiB. */
#include "tests/programs/program.h"

enum { INTERVAL = 16 * 1024, RUNS = 1000 };

SITE void tiny_blocks(void)
{
    keep_blocks(100000, 32);
}

SITE void mixed_sizes(void)
{
    static const size_t sizes[] = {24, 24, 24, 200, 200, 3000, 3000, 40000};
    for (size_t i = 0; i < 800; i++)
        keep_blocks(1, sizes[i % COUNT(sizes)]);
}

SITE void near_interval(void)
{
    keep_blocks(200, 15000);
}

/* Enough that some are missed in each run: with under one miss, no interval can hold the truth just 95% of the time. */
SITE void far_above(void)
{
    keep_blocks(1000, 80000);
}

/* Each child has a seed of its own, and holds enough to leave a profile. */
static void sites(void)
{
    for (int run = 0; run < RUNS; run++) {
        pid_t child = must_fork();
        if (child == 0) {
            tiny_blocks();
            mixed_sizes();
            near_interval();
            far_above();
            _exit(0);
        }
        EXPECT_EXIT(child, 0);
    }
}

SITE void *short_life(void *unused)
{
    keep_blocks(2, 1000);
    return unused;
}

static void short_threads(void)
{
    for (int i = 0; i < 40000; i++)
        join_thread(start_thread(short_life, NULL));
}

SITE void one_part(void)
{
    free(malloc(INTERVAL / 8));
}

SITE void seven_parts(void)
{
    free(malloc(INTERVAL / 8 * 7));
}

static void same_period(void)
{
    for (int i = 0; i < 500000; i++) {
        one_part();
        seven_parts();
    }
}

enum { CALLS = 100000, CALL_BYTES = INTERVAL / 4 };

SITE void by_calloc(void)
{
    free(calloc(CALL_BYTES / 8, 8));
}

/* From nothing, and then to a block that cannot stay in place. */
SITE void by_realloc(void)
{
    free(realloc(realloc(NULL, CALL_BYTES / 4), CALL_BYTES / 4 * 3));
}

SITE void by_posix_memalign(void)
{
    void *block;
    CHECK(posix_memalign(&block, 16, CALL_BYTES) == 0, "posix_memalign failed");
    free(block);
}

SITE void by_aligned_alloc(void)
{
    free(aligned_alloc(16, CALL_BYTES));
}

static void other_calls(void)
{
    for (int i = 0; i < CALLS; i++) {
        by_calloc();
        by_realloc();
        by_posix_memalign();
        by_aligned_alloc();
    }
}

SITE void empty_blocks(void)
{
    keep_blocks(7, 0);
}

static void exact(void)
{
    tiny_blocks();
    mixed_sizes();
    empty_blocks();
}

enum { PAIRS = 4, PASSED_BLOCKS = 50000 };

SITE void *produce(void *ends)
{
    for (int i = 0; i < PASSED_BLOCKS; i++) {
        void *block = malloc(100);
        CHECK(write(((int *)ends)[1], &block, sizeof block) == sizeof block, "write failed");
    }
    return NULL;
}

static void *consume(void *ends)
{
    for (int i = 0; i < PASSED_BLOCKS; i++) {
        void *block;
        CHECK(read(((int *)ends)[0], &block, sizeof block) == sizeof block, "read failed");
        if (i % 10)
            free(block);
    }
    return NULL;
}

static void hand_over(void)
{
    int ends[PAIRS][2];
    pthread_t threads[PAIRS][2];
    for (int i = 0; i < PAIRS; i++) {
        CHECK(pipe(ends[i]) == 0, "pipe failed");
        threads[i][0] = start_thread(produce, ends[i]);
        threads[i][1] = start_thread(consume, ends[i]);
    }
    for (int i = 0; i < 2 * PAIRS; i++)
        join_thread(threads[i / 2][i % 2]);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        {"sites", sites}, {"short-threads", short_threads}, {"same-period", same_period}, {"other-calls", other_calls},
        {"exact", exact}, {"hand-over", hand_over}};
    return run_scenario(scenarios, COUNT(scenarios), arguments[count - 1]);
}
