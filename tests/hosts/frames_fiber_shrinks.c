/* Recurses deeply on a fiber whose stack comes from malloc, frees that, and runs another on a smaller stack at the same
 * address. The top of the first went back to the kernel inside free, so nothing remembered of it may be read again. */
#include "host.h"

#include <ucontext.h>

static ucontext_t home, fiber;

static NOINLINE void descend(int levels)
{
    volatile char frame[4096];
    frame[0] = 0;
    if (levels > 0)
        descend(levels - 1 + frame[0]);
    else
        for (int i = 0; i < 200; i++)
            free(malloc(256 * KIB));
}

static NOINLINE void run_fiber(size_t size, int levels)
{
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(size), .ss_size = size};
    fiber.uc_link = &home;
    makecontext(&fiber, (void (*)(void))descend, 1, levels);
    swapcontext(&home, &fiber);
    free(fiber.uc_stack.ss_sp);
}

int main(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    for (int round = 0; round < 3; round++) {
        run_fiber(4 * MIB, 900);
        malloc_trim(0);
        run_fiber(512 * KIB, 0);
    }
    return passed();
}
