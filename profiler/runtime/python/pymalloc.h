/* Objects of up to 512 bytes, which CPython carves from arenas and malloc never sees.
 *
 * While the heap is small, each arena is charged to whoever needed it, which costs nothing. That would blame a growing
 * heap on whichever function has the largest temporaries. So past a few arenas, or from the first with
 * --small-objects, objects are sampled one by one and further arenas are not counted. After attaching, the
 * heap may be of any size, so that is done from the first new arena. */
#ifndef HS_RUNTIME_PYTHON_PYMALLOC_H
#define HS_RUNTIME_PYTHON_PYMALLOC_H

#include "profiler/runtime/python/heap.h"

void hs_python_watch_arenas(const struct link_map *object);
void hs_python_leave_arenas(const struct link_map *object);

#endif
