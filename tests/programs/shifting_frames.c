/* Allocates on stacks that keep changing but are made of few frame sizes, so that different callers meet at the same
 * addresses, and dead frames lie untouched inside live ones. An unwinder that trusts its memory gets these wrong. */
#include "tests/programs/program.h"

#include <alloca.h>

static uint32_t state = 1;
static long steps_left;

static uint32_t below(uint32_t limit)
{
    state = state * 1664525u + 1013904223u;
    return (state >> 8) % limit;
}

static void (*const callees[4])(int);

/* A random walk in depth, between 0 and 300 frames. */
static inline __attribute__((always_inline)) void wander(int depth)
{
    do {
        free(malloc(2000));
        if (depth < 300 && below(2) && --steps_left > 0)
            callees[below(COUNT(callees))](depth + 1);
    } while (steps_left > 0 && below(2));
}

SITE void plain(int depth)
{
    wander(depth);
}

SITE void twin(int depth)
{
    wander(depth);
}

SITE void elastic(int depth)
{
    __asm__ volatile("" : : "r"(alloca(16 + 32 * below(6))));
    wander(depth);
}

/* Always the same frames below a frame of changing size, which hides the earlier call's. */
SITE void tower(int height)
{
    if (height > 0)
        tower(height - 1);
    else
        free(malloc(2000));
}

SITE void spacer(int size)
{
    __asm__ volatile("" : : "r"(alloca((size_t)size)));
    tower(14);
}

static void (*const callees[4])(int) = {plain, twin, elastic, plain};

SITE void detour(int levels, int size)
{
    if (levels > 0)
        detour(levels - 1, size);
    else
        spacer(size);
}

SITE void descend(int levels)
{
    if (levels > 0)
        descend(levels - 1);
    else
        for (steps_left = 5000; steps_left > 0;)
            plain(0);
}

int main(void)
{
    for (int levels = 0; levels < 280; levels += 40)
        descend(levels);
    for (int i = 0; i < 20000; i++)
        detour((int)below(8), 16 + 16 * (int)below(16));
    return 0;
}
