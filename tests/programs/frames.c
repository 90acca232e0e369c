/* Allocates below every kind of frame. Each function named leaf_* keeps one block. */
#include "tests/programs/program.h"

#include <alloca.h>
#include <ucontext.h>

#define LEAF(name) \
    SITE void name(void) \
    { \
        keep_blocks(1, 1000); \
    }

LEAF(leaf_of_alloca)
LEAF(leaf_of_realigned)
LEAF(leaf_of_large_frame)
LEAF(leaf_of_callback)
LEAF(leaf_of_signal)
LEAF(leaf_of_fiber)
LEAF(leaf_of_thread)
LEAF(leaf_of_assembly)
LEAF(leaf_of_recursion)
LEAF(leaf_of_preinit)

SITE void with_alloca(size_t size)
{
    memset(alloca(size), 0, size);
    leaf_of_alloca();
}

SITE void realigned(size_t size)
{
    _Alignas(256) char aligned[256];
    memset(aligned, 0, sizeof aligned);
    memset(alloca(size), 0, size);
    leaf_of_realigned();
}

SITE void large_frame(void)
{
    char large[2 * MIB];
    memset(large, 0, sizeof large);
    leaf_of_large_frame();
}

SITE int compare(const void *left, const void *right)
{
    leaf_of_callback();
    return left < right;
}

SITE void handler(int signal)
{
    (void)signal;
    leaf_of_signal();
}

SITE void interrupted(void)
{
    stack_t stack = {.ss_sp = guarded_region(64 * KIB), .ss_size = 64 * KIB};
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

SITE void fiber_main(void)
{
    leaf_of_fiber();
}

static void run_fiber(void)
{
    static ucontext_t scheduler, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = guarded_region(8 * KIB), .ss_size = 8 * KIB};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, fiber_main, 0);
    swapcontext(&scheduler, &fiber);
}

SITE void *thread_main(void *unused)
{
    leaf_of_thread();
    return unused;
}

void without_tables(void (*function)(void));
__asm__(".pushsection .text\n.type without_tables, @function\nwithout_tables:\n"
#if defined(__x86_64__)
        "push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret; nop\n"
#else
        "stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret; nop\n"
#endif
        ".size without_tables, . - without_tables\n.popsection\n");

SITE void recurse(int levels)
{
    if (levels > 0)
        recurse(levels - 1);
    else
        leaf_of_recursion();
}

SITE void before_constructors(int count, char **arguments, char **environment)
{
    (void)count, (void)arguments, (void)environment;
    leaf_of_preinit();
}
BEFORE_LIBRARIES(before_constructors);

/* The second plugin lands where the first was, with other code and other frames at the same addresses. */
SITE void run_plugin(const char *path, const char *name)
{
    void *plugin = must_dlopen(path, RTLD_NOW);
    ((void (*)(void))must_dlsym(plugin, name))();
    dlclose(plugin);
}

int main(int count, char **arguments)
{
    char two[2] = {0};
    with_alloca(opaque(5000));
    realigned(opaque(100));
    large_frame();
    qsort(two, 2, 1, compare);
    interrupted();
    run_fiber();
    join_thread(start_thread(thread_main, NULL));
    without_tables(leaf_of_assembly);
    recurse(1000);
    for (int i = 1; i + 1 < count; i += 2)
        run_plugin(arguments[i], arguments[i + 1]);
    return 0;
}
