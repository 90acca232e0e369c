/* Runs fibers whose stacks come from malloc, and go back to the kernel inside free, where no hook on munmap sees it.
 * Each starts on one thread and ends on another, so what a profiler remembers of a thread's stacks goes stale. */
#include "host.h"

#include <ucontext.h>

static ucontext_t home, fiber;

static void body(void)
{
    churn_bytes(MIB);
    swapcontext(&fiber, &home);
    churn_bytes(MIB);
}

static void *resume(void *unused)
{
    swapcontext(&home, &fiber);
    return unused;
}

static NOINLINE void run_fiber(size_t size)
{
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(size), .ss_size = size};
    fiber.uc_link = &home;
    makecontext(&fiber, body, 0);
    resume(NULL);
    join_thread(start_thread(resume, NULL));
    free(fiber.uc_stack.ss_sp);
}

int main(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 * KIB);
    for (size_t round = 0; round < 40; round++)
        run_fiber((16 + round * 37 % 200) * KIB);
    return passed();
}
