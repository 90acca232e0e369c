/* holders_sparse GIB [read]: reserves that much, and writes to every other page of 64 MiB of it and to a few far apart.
 * They hold 5 MB. With `read`, it reads 1 GiB more, which gives it pages of zeros. */
#include <stdint.h>
#include <sys/mman.h>

#include "tests/programs/holders_support.h"

#define GIBIBYTE ((size_t)1 << 30)

static NOINLINE void fill(char *space, size_t size)
{
    size_t page = (size_t)getpagesize(), places[] = {0, 3 * GIBIBYTE + page, size / 2, size - page};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        *(struct link **)(space + places[i]) = make_list(1);
    for (size_t offset = 0; offset < 64 << 20; offset += 2 * page)
        space[GIBIBYTE + offset] = 1;
    *(struct link **)(space + GIBIBYTE + (64 << 20) - 2 * page) = make_list(1);
}

int main(int count, char **arguments)
{
    size_t size = strtoul(arguments[1], NULL, 10) * GIBIBYTE;
    char *space = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space == MAP_FAILED)
        return 1;
    madvise(space, size, MADV_NOHUGEPAGE);
    fill(space, size);
    for (size_t offset = 0; count > 2 && offset < GIBIBYTE; offset += (size_t)getpagesize())
        (void)*(volatile char *)(space + 4 * GIBIBYTE + offset);
    wipe_stack();
    say_ready();
    pause();
}
