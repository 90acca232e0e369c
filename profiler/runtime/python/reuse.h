/* CPython keeps some dead dicts, lists, tuples and numbers for the next that is needed, and tells nobody. A function
 * that leaks them takes the dead ones, and an innocent one must then allocate new ones.
 *
 * So the latest sample is watched during the next allocations. If it is seen dead, its maker is not who will hold it,
 * and it moves to a stack that says so. */
#ifndef HS_RUNTIME_PYTHON_REUSE_H
#define HS_RUNTIME_PYTHON_REUSE_H

#include "profiler/runtime/python/layout.h"

/* `shown_heap` is the heap of that stack. */
void hs_python_reuse_start(const struct link_map *object, const struct hs_python_layout *layout, uint32_t shown_heap);

/* Both say whether hs_python_reuse_look is wanted at the next allocation. */
bool hs_python_reuse_begin(const struct hs_block *block);
bool hs_python_reuse_look(void);

#endif
