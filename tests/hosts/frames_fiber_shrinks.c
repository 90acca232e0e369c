/* Recurses deeply on a fiber whose stack comes from malloc, frees that, and runs another on a smaller stack at the same
 * address. The top of the first went back to the kernel inside free, so nothing remembered of it may be read again. */
#include "host.h"

#include <ucontext.h>

static ucontext_t home, fiber;

static void allocate(void)
{
    for (int i = 0; i < 20000; i++)
        free(malloc(2 * KIB));
}

/* Has no unwind tables, and keeps `data` in the frame pointer. */
void call_with_data(void (*function)(void), uintptr_t data);
#if defined(__x86_64__)
__asm__(".pushsection .text\ncall_with_data: push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret\n.popsection\n");
#else
__asm__(
    ".pushsection .text\ncall_with_data: stp x29, x30, [sp, -16]!; mov x29, x1; blr x0; ldp x29, x30, [sp], 16; ret\n"
    ".popsection\n");
#endif

static NOINLINE void descend(int levels)
{
    volatile char frame[4096];
    frame[0] = 0;
    if (levels > 0)
        descend(levels - 1 + frame[0]);
    else
        allocate();
}

static void point_past_the_top(int distance)
{
    call_with_data(allocate, (uintptr_t)__builtin_frame_address(0) + (uintptr_t)distance);
}

static NOINLINE void run_fiber(size_t size, void (*body)(int), int argument)
{
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(size), .ss_size = size};
    fiber.uc_link = &home;
    makecontext(&fiber, (void (*)(void))body, 1, argument);
    swapcontext(&home, &fiber);
    free(fiber.uc_stack.ss_sp);
}

int main(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    for (int round = 0; round < 3; round++) {
        run_fiber(4 * MIB, descend, 900);
        malloc_trim(0);
        run_fiber(512 * KIB, round ? descend : point_past_the_top, round ? 0 : 240 * KIB);
    }
    return passed();
}
