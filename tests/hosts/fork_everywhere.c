/* Forks before any constructor, from several threads at once and on a 4 KiB stack, with fork handlers that allocate and
 * map on both sides of a profiler's. A profiler must not hold a lock across them, nor unmap a page that they mapped. */
#include "host.h"

#include <ucontext.h>

enum { THREADS = 4, FORKS_EACH = 25, PAGES = 16 };

static char *pages[PAGES];

static void allocate(void)
{
    churn_bytes(MIB);
}

/* The kernel fills the holes that the fork left first. The raw call keeps that from any hook. */
static void map_pages(void)
{
    for (int i = 0; i < PAGES; i++)
        pages[i] = (char *)syscall(SYS_mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    allocate();
}

static void fork_once(void)
{
    pid_t child = must_fork();
    if (child == 0) {
        allocate();
        for (int i = 0; i < PAGES; i++)
            *pages[i] = 1;
        _exit(0);
    }
    EXPECT_EXIT(child, 0);
}

static void *fork_often(void *unused)
{
    for (int i = 0; i < FORKS_EACH; i++)
        fork_once();
    return unused;
}

static void first_of_all(int count, char **arguments, char **environment)
{
    (void)count, (void)arguments, (void)environment;
    pthread_atfork(allocate, allocate, map_pages);
    stage("a fork before any constructor");
    fork_once();
}
BEFORE_LIBRARIES(first_of_all);

static void fork_on_fiber(void)
{
    static ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = guarded_region(4 * KIB), .ss_size = 4 * KIB};
    fiber.uc_link = &home;
    makecontext(&fiber, fork_once, 0);
    swapcontext(&home, &fiber);
}

int main(void)
{
    pthread_atfork(allocate, allocate, allocate);
    stage("a fork on a small stack");
    fork_on_fiber();
    stage("forks from several threads");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(fork_often, NULL);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
    return passed();
}
