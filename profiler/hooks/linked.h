/* The hooks on a jemalloc that is linked into the program, with its own names or with Redis's or Rust's prefix. */
#ifndef HS_HOOKS_LINKED_H
#define HS_HOOKS_LINKED_H

#include <stdbool.h>

/* Patches its entry points, if there is one. True if that made the program's own `malloc` seen. For start-up only. */
bool hs_linked_allocator_start(void);

#endif
