/* Four kinds of memory, of which only one is a leak:
 *   warm_cache   120 MB, filled in the first fifth of the run, then flat
 *   rotate_ring   16 MB, bounded, but 800 MB pass through it
 *   build_report 200 MB, alive only from 50% to 56% of the run
 *   log_request   48 MB, growing steadily from start to end: the leak
 * The peak blames build_report, the final heap warm_cache, and the
 * allocation total rotate_ring. Only growth over time blames log_request. */
#include <string.h>

#include "pace.h"

enum {
    STEPS = 1000,
    BLOCK = 8000,
    CACHE_STEPS = STEPS / 5,
    CACHE_PER_STEP = 75,
    RING_SLOTS = 2000,
    RING_PER_STEP = 100,
    SPIKE_FROM = 500,
    SPIKE_STEPS = 20,
    SPIKE_UNTIL = 560,
    SPIKE_PER_STEP = 1250,
    LEAK_PER_STEP = 6,
};

struct block {
    struct block *next;
    char bytes[BLOCK - sizeof(struct block *)];
};

struct block *g_cache, *g_report, *g_request_log, *g_ring[RING_SLOTS];

/* Always inlined, so that each caller is the function that calls malloc. */
static inline __attribute__((always_inline)) struct block *new_block(struct block *next)
{
    struct block *b = malloc(sizeof *b);
    if (!b)
        abort();
    memset(b->bytes, 'x', sizeof b->bytes);
    b->next = next;
    return b;
}

NOINLINE void warm_cache(void)
{
    g_cache = new_block(g_cache);
}
NOINLINE void build_report(void)
{
    g_report = new_block(g_report);
}
NOINLINE void log_request(void)
{
    g_request_log = new_block(g_request_log);
}

NOINLINE void rotate_ring(void)
{
    static unsigned slot;
    slot = (slot + 1) % RING_SLOTS;
    free(g_ring[slot]);
    g_ring[slot] = new_block(NULL);
}

NOINLINE void drop_report(void)
{
    while (g_report) {
        struct block *next = g_report->next;
        free(g_report);
        g_report = next;
    }
}

int main(void)
{
    double start = now();
    for (int step = 0; step < STEPS; step++) {
        if (step < CACHE_STEPS)
            for (int i = 0; i < CACHE_PER_STEP; i++)
                warm_cache();
        for (int i = 0; i < RING_PER_STEP; i++)
            rotate_ring();
        if (step >= SPIKE_FROM && step < SPIKE_FROM + SPIKE_STEPS)
            for (int i = 0; i < SPIKE_PER_STEP; i++)
                build_report();
        if (step == SPIKE_UNTIL)
            drop_report();
        for (int i = 0; i < LEAK_PER_STEP; i++)
            log_request();
        pace(start, step + 1, STEPS);
    }
    printf("cache_bytes=%d ring_bytes=%d spike_bytes=%d\n", CACHE_STEPS * CACHE_PER_STEP * BLOCK, RING_SLOTS * BLOCK,
           SPIKE_STEPS * SPIKE_PER_STEP * BLOCK);
    report((size_t)STEPS * LEAK_PER_STEP * BLOCK, "log_request");
    return 0;
}
