/* CPython keeps some dead dicts, lists, tuples and floats for the next that is needed, and tells nobody. A function
 * that leaks them takes the dead ones, and an innocent one must then allocate new ones.
 *
 * So the latest sample is watched during the next allocations. If it is seen dead, its maker is not who will hold it,
 * and it moves to a stack that says so. Callers hold the GIL. */
#ifndef HS_RUNTIME_PYTHON_REUSE_H
#define HS_RUNTIME_PYTHON_REUSE_H

#include "profiler/runtime/script.h"

void hs_python_reuse_start(const struct link_map *object);

/* Both say whether hs_python_reuse_look is wanted at the next allocation. */
bool hs_python_reuse_begin(const struct hs_block *block);
bool hs_python_reuse_look(uint32_t shown_heap);

#endif
