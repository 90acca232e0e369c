/* The heap "python": what the hooks on CPython's two allocators, pymalloc and mimalloc, have in common. */
#ifndef HS_RUNTIME_PYTHON_HEAP_H
#define HS_RUNTIME_PYTHON_HEAP_H

#include "profiler/runtime/python/layout.h"

enum { HS_PYTHON_RAW_DOMAIN, HS_PYTHON_MEMORY_DOMAIN, HS_PYTHON_OBJECT_DOMAIN };

/* CPython's public PyMemAllocatorEx. Only one without a context is wrapped, and the hooks have none, so a thread that
 * sees half of a change still makes a valid call. */
struct hs_python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

extern HS_HIDDEN struct hs_python_heap {
    uint32_t id; /* HS_NO_HEAP if it cannot be sampled */
    struct hs_range code;
    void (*get_allocator)(int domain, struct hs_python_allocator *allocator);
    void (*set_allocator)(int domain, const struct hs_python_allocator *allocator);
} hs_python_heap;

/* `code` is where the interpreter is loaded. False, with a note, if its allocators cannot be hooked. */
bool hs_python_heap_start(const struct link_map *object, struct hs_range code, const struct hs_python_layout *layout);

/* Gives a domain's allocator. False if it is not the interpreter's own, but one that may move or wrap blocks, as for
 * debugging or tracemalloc. */
bool hs_python_plain_allocator(int domain, struct hs_python_allocator *allocator);

/* Gives the domain its original allocator back, if `hook` is its malloc. */
void hs_python_unwrap(int domain, void *(*hook)(void *, size_t), const struct hs_python_allocator *original);

void hs_python_note_unseen(const char *reason);

#endif
