/* A wrapper with an innocent name, three callers of it, and a true site with two callers. NEW_BUILD moves every
 * function, changes one, and adds one that keeps 30 MB. */
#include <stdlib.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static void *volatile kept;
static volatile size_t calls;

#ifdef NEW_BUILD
static NOINLINE void new_feature(void)
{
    kept = malloc(30000);
}
#endif

static NOINLINE void *grab(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return block;
}

static NOINLINE void remember(void)
{
    kept = grab(100000);
}

static NOINLINE void index_row(void)
{
#ifdef NEW_BUILD
    calls += (size_t)getpid();
#endif
    kept = grab(20000);
}

static NOINLINE void format_reply(void)
{
    kept = grab(300000);
    free(kept);
}

static void open_session(void)
{
    kept = malloc(25000);
}

static NOINLINE void login(void)
{
    open_session();
    calls += 1;
}

static NOINLINE void resume(void)
{
    open_session();
    calls += 2;
}

int main(void)
{
    for (int i = 0; i < 1000; i++) {
        remember();
        index_row();
        format_reply();
        login();
        resume();
#ifdef NEW_BUILD
        new_feature();
#endif
    }
    _exit(0);
}
