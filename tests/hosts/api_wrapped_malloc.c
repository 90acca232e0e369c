/* Wraps malloc and free itself, passing them on to the next definition, and watches libc's statistics.
 * A profiler that allocates, from the program's malloc or from libc's, shows up in the counts. */
#include "host.h"

static size_t calls;

void *malloc(size_t size)
{
    static void *(*next)(size_t);
    calls++;
    if (!next)
        next = dlsym(RTLD_NEXT, "malloc");
    return next(size);
}

void free(void *block)
{
    static void (*next)(void *);
    if (!next)
        next = dlsym(RTLD_NEXT, "free");
    next(block);
}

int main(void)
{
    /* The loader allocates for a library that is attached, once. */
    CHECK(getenv("AWAIT_FILE") || (calls == 0 && mallinfo2().arena == 0), "somebody allocated before main");
    calls = 0;
    free(malloc(1));
    size_t in_use = mallinfo2().uordblks;
    for (size_t i = 0; i < 1000; i++)
        free(malloc(64 * KIB));
    CHECK(calls == 1001, "malloc was called %zu times", calls);
    CHECK(mallinfo2().uordblks == in_use, "somebody holds memory of libc's");
    return passed();
}
