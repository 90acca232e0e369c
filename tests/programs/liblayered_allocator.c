/* An allocator whose entry points call each other through the symbol table, and so through any hooks above it. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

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

static void free_unseen(void *block, size_t size)
{
    (void)size;
    __libc_free(block);
}

static __attribute__((used)) void (*choose_sized_delete(void))(void *, size_t)
{
    return free_unseen;
}

/* The sized operator delete, as an indirect function. Some builds of tcmalloc have such a one. */
void _ZdlPvm(void *block, size_t size) __attribute__((ifunc("choose_sized_delete")));
