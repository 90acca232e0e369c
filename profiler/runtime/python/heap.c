#include "profiler/runtime/python/heap.h"

#include "profiler/ledger/names.h"
#include "profiler/runtime/python/reuse.h"

struct hs_python_heap hs_python_heap;

void hs_python_note_unseen(const char *reason)
{
    hs_ledger_note("Python's own heap is unseen: ", reason, " The mmap view (--heap mmap) shows only its growth.");
}

bool hs_python_heap_start(const struct link_map *object, struct hs_range code, const struct hs_python_layout *layout)
{
    struct hs_python_heap heap = {.code = code,
                                  .get_allocator = hs_object_symbol(object, "PyMem_GetAllocator"),
                                  .set_allocator = hs_object_symbol(object, "PyMem_SetAllocator")};
    heap.id = heap.get_allocator && heap.set_allocator ? hs_names_heap("python") : HS_NO_HEAP;
    hs_python_heap = heap;
    if (heap.id == HS_NO_HEAP)
        hs_python_note_unseen("this build does not let its allocators be hooked.");
    else
        hs_python_reuse_start(object, layout, heap.id);
    return heap.id != HS_NO_HEAP;
}

bool hs_python_plain_allocator(int domain, struct hs_python_allocator *allocator)
{
    hs_python_heap.get_allocator(domain, allocator);
    return !allocator->context && hs_range_holds(hs_python_heap.code, (uintptr_t)allocator->malloc);
}

void hs_python_unwrap(int domain, void *(*hook)(void *, size_t), const struct hs_python_allocator *original)
{
    struct hs_python_allocator present;
    hs_python_heap.get_allocator(domain, &present);
    if (present.malloc == hook)
        hs_python_heap.set_allocator(domain, original);
}
