/* The hooks on mmap and its kin, which fill the mmap view with anonymous and private writable memory.
 *
 * No byte may count in two heaps, so a runtime that samples a heap says here which mappings merely back it. Those are
 * left out, as is whatever is mapped while hs_thread.busy is set. */
#ifndef HS_HOOKS_MMAP_H
#define HS_HOOKS_MMAP_H

#include "profiler/os/objects.h"

/* Leaves out all that the code of a starting object maps. For start-up only. */
void hs_mmap_leave_out_object(const struct link_map *object);

/* Runs inside mmap, on any thread, and keeps errno. `caller` is mmap's return address. True leaves the mapping out. */
typedef bool hs_mmap_filter(uintptr_t caller, size_t size);
void hs_mmap_add_filter(hs_mmap_filter *backs_a_heap);

/* Runs before each mprotect, on any thread, and keeps errno. */
void hs_mmap_watch_protection(void (*before)(uintptr_t caller));

#endif
