/* The hooks on libgc's functions that allocate, resize and free. */
#ifndef HS_RUNTIME_LIBGC_ALLOCATIONS_H
#define HS_RUNTIME_LIBGC_ALLOCATIONS_H

#include "profiler/runtime/libgc/heap.h"

extern HS_HIDDEN const struct hs_libgc_hooks hs_libgc_allocation_hooks;
/* These are for a shared libgc alone. */
extern HS_HIDDEN const struct hs_libgc_hooks hs_libgc_shared_hooks;

#endif
