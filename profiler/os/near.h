/* Finds room for islands, within a jump's reach of some code. For start-up only. */
#ifndef HS_OS_NEAR_H
#define HS_OS_NEAR_H

#include "profiler/arch/compiler.h"

/* Zeroed private memory, or NULL. As a last resort it may be out of reach. */
void *hs_map_near(uintptr_t code, size_t size, int protection);

#endif
