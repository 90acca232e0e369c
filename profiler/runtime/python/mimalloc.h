/* The mimalloc that is built into CPython from 3.13. A free-threaded build takes objects of every size from it, as does
 * any build under PYTHONMALLOC=mimalloc. Its blocks are sampled one by one, from the start. */
#ifndef HS_RUNTIME_PYTHON_MIMALLOC_H
#define HS_RUNTIME_PYTHON_MIMALLOC_H

#include "profiler/runtime/python/heap.h"

void hs_python_mimalloc_start(bool is_free_threaded);
void hs_python_mimalloc_stop(void);

/* The interpreter's code is mapping memory. True if that backs a mimalloc whose blocks are sampled. */
bool hs_python_mimalloc_maps(const struct link_map *object, uintptr_t caller, bool is_initialized);

#endif
