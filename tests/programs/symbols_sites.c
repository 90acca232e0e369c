/* Leaks from places that are hard to name. Tests compile it in many ways; each function keeps a size of its own. */
#include <stdlib.h>
#include <string.h>

void *volatile kept;

static inline __attribute__((always_inline)) void keep_block(size_t size)
{
    kept = malloc(size); /* LINE keep_block */
}

static __attribute__((noinline)) void cloned(size_t size, int unused)
{
    keep_block(size + 0 * unused); /* LINE cloned */
}

__attribute__((noinline)) void exported(void)
{
    keep_block(2000);
}

static __attribute__((noinline)) void after_exported(void)
{
    keep_block(3000);
}

static inline __attribute__((always_inline)) void merely_inlined(void)
{
    kept = calloc(1, 4000);
}

static __attribute__((noinline)) void through_libc(void)
{
    static char text[5000];
    kept = strdup(memset(text, 'x', sizeof text - 1));
}

int main(int count, char **arguments __attribute__((unused)))
{
    cloned(1000, count);
    exported();
    after_exported();
    merely_inlined();
    through_libc();
    return 0;
}
