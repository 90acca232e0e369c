/* The hooks on the interface of mimalloc 2 and 3. */
#ifndef HS_HOOKS_MIMALLOC_H
#define HS_HOOKS_MIMALLOC_H

#include "profiler/os/objects.h"

/* As hs_redirect. Does nothing to another allocator. */
bool hs_mimalloc_redirect(const struct link_map *allocator);

#endif
