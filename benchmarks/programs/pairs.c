/* Makes malloc/free pairs, and prints the CPU nanoseconds that each took.
 *
 *   pairs COUNT SMALLEST LARGEST [depth N] [untouched GIB] [working-set BLOCKS] [threads N] [hand-over 1]
 *
 * Each thread replaces blocks of its working set at random. With hand-over, it frees what its neighbour allocated. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_THREADS = 64, ROUNDS = 4, UNTOUCHED_BLOCK = 256 * 1024, KEPT_BLOCKS = 128 };

static long pairs, smallest, largest, depth, untouched, working_set = 256, threads = 1, hand_over;
static void **working_sets[MOST_THREADS];
static double seconds[MOST_THREADS];
static pthread_barrier_t barrier;
static void *volatile kept;

static uint32_t below(uint64_t *state, long limit)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((*state >> 32) * (uint64_t)limit >> 32);
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static __attribute__((noinline)) void replace_blocks(void **blocks, long count, uint64_t state, long frames)
{
    if (frames > 0) {
        replace_blocks(blocks, count, state, frames - 1);
        return;
    }
    for (long i = 0; i < count; i++) {
        void **block = &blocks[below(&state, working_set)];
        free(*block);
        *block = malloc((size_t)smallest + below(&state, largest - smallest + 1));
    }
}

static void *work(void *argument)
{
    long self = (long)argument;
    uint64_t state = (uint64_t)self;
    working_sets[self] = calloc((size_t)working_set, sizeof(void *));
    for (long i = 0; i < working_set; i++)
        working_sets[self][i] = malloc((size_t)smallest + below(&state, largest - smallest + 1));
    for (long round = 1; round <= ROUNDS; round++) {
        pthread_barrier_wait(&barrier);
        double start = cpu_seconds();
        replace_blocks(working_sets[(self + hand_over * round) % threads], pairs / threads / ROUNDS, state + round,
                       depth);
        seconds[self] += cpu_seconds() - start;
    }
    return NULL;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        long *value;
    } options[] = {{"depth", &depth},
                   {"untouched", &untouched},
                   {"working-set", &working_set},
                   {"threads", &threads},
                   {"hand-over", &hand_over}};
    if (count < 4)
        return 2;
    pairs = atol(arguments[1]);
    smallest = atol(arguments[2]);
    largest = atol(arguments[3]);
    for (int i = 4; i + 1 < count; i += 2)
        for (size_t option = 0; option < sizeof options / sizeof *options; option++)
            if (strcmp(arguments[i], options[option].name) == 0)
                *options[option].value = atol(arguments[i + 1]);

    /* Some blocks always stay live, as evidence that a profiler sampled. tcmalloc skips its first 16 MiB. */
    for (long i = 0; i < KEPT_BLOCKS + (untouched << 30) / UNTOUCHED_BLOCK; i++)
        if (!(kept = malloc(UNTOUCHED_BLOCK - 64 - (size_t)i % 64 * 1024 + 32 * 1024)))
            return 1;

    pthread_t others[MOST_THREADS] = {0};
    pthread_barrier_init(&barrier, NULL, (unsigned)threads);
    for (long i = 1; i < threads; i++)
        pthread_create(&others[i], NULL, work, (void *)i);
    work(0);
    for (long i = 1; i < threads; i++) {
        pthread_join(others[i], NULL);
        seconds[0] += seconds[i];
    }
    printf("%.3f\n", seconds[0] * 1e9 / (double)pairs);
    return 0;
}
