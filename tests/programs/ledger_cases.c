/* Presses on the ledger's file: its room for names, its record of failures, and what dead processes leave. */
#include <dlfcn.h>
#include <heapsip.h>

#include "tests/programs/program.h"

SITE void parent_keeps(void)
{
    keep_blocks(1, 16 * MIB);
}

static void await_line(void)
{
    put(STDOUT_FILENO, "waiting\n");
    CHECK(read(STDIN_FILENO, &(char){0}, 1) >= 0, "read failed");
}

/* Has lived for a while when it waits for input. Then it forks 1,500 children, which map a page, and so need a ledger,
 * and end. */
static void fork_for_each_request(void)
{
    sleep_ms(50);
    parent_keeps();
    await_line();
    for (int i = 0; i < 1500; i++) {
        pid_t child = must_fork();
        if (child == 0)
            _exit(munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096));
        EXPECT_EXIT(child, 0);
    }
    CHECK(wait(NULL) < 0 && errno == ECHILD, "it has a child that it did not make");
}

SITE void later_keeps(void)
{
    keep_blocks(1, 32 * MIB);
}

/* Leaves its work to a child, as a daemon does. */
static void daemonise(void)
{
    parent_keeps();
    if (must_fork() != 0)
        _exit(0);
    await_line();
    later_keeps();
}

static void many_labels(void)
{
    for (int i = 0; i < 200000; i++) {
        char label[64];
        snprintf(label, sizeof label, "request %032d", i);
        heapsip_label(label);
    }
    heapsip_label(NULL);
    void (*allocate)(void) = must_dlsym(must_dlopen(getenv("PLUGIN"), RTLD_NOW), "leaf_of_plugin_one");
    allocate();
}

static void many_pools(void)
{
    parent_keeps();
    for (int i = 0; i < 40; i++) {
        char name[16];
        snprintf(name, sizeof name, "pool %d", i);
        heapsip_heap(name);
    }
}

SITE void *refused_even(void *unused)
{
    for (int i = 0; i < 20000; i++)
        CHECK(!malloc(opaque(SIZE_MAX / 32 * 2)), "it was granted");
    return unused;
}

SITE void *refused_odd(void *unused)
{
    for (int i = 0; i < 20000; i++)
        CHECK(!malloc(opaque(SIZE_MAX / 32 * 2 - 1)), "it was granted");
    return unused;
}

/* Dies while both threads are still failing. */
static void failures_at_once(void)
{
    start_thread(refused_even, NULL);
    start_thread(refused_odd, NULL);
    sleep_ms(5);
    _exit(0);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {{"forks", fork_for_each_request},
                                                {"daemon", daemonise},
                                                {"labels", many_labels},
                                                {"pools", many_pools},
                                                {"failures", failures_at_once}};
    return run_scenario(scenarios, COUNT(scenarios), arguments[count - 1]);
}
