/* An allocator whose entry points call each other through the symbol table, and so through any hooks above it. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

void *__libc_memalign(size_t alignment, size_t size);

void *memalign(size_t alignment, size_t size)
{
    return __libc_memalign(alignment, size);
}

void *malloc(size_t size)
{
    return memalign(16, size);
}

void *calloc(size_t count, size_t size)
{
    void *block = malloc(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}
