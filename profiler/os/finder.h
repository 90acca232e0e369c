/* Finds the loaded object that holds an address, without the loader's lock.
 *
 * glibc has _dl_find_object for this from 2.35 on. Elsewhere the index is the loader's own list, in which each link_map
 * has its object's bounds. A search reads nothing of an object but its link_map, unless the object holds the address.
 * What remains is that a link_map must not be freed under a search:
 *
 *   - glibc takes it off the list, and then frees it. hooks/loader.c holds that free back while a search runs.
 *   - musl unloads nothing but what a failing dlopen has just added. A search stops short of an unfinished dlopen. */
#ifndef HS_OS_FINDER_H
#define HS_OS_FINDER_H

#include <dlfcn.h>

#include "profiler/os/objects.h"

/* As _dl_find_object. Needs hs_objects_start. */
extern HS_HIDDEN int (*hs_find_object)(void *address, struct dl_find_object *found);
/* For a return address, which may be in generated code. Every glibc unmaps an object before it stops finding it, and
 * such code can take its place meanwhile. So while dlclose unmaps, this finds only the starting objects. */
bool hs_find_running_code(uintptr_t address, struct dl_find_object *found);

/* For hs_objects_start, which passes the last of the starting objects. */
void hs_finder_start(const struct link_map *last);
/* False if the loader's records are not as we know them. */
bool hs_finder_works(void);

/* An object that was loaded later and is never unloaded, by a part of its path; or NULL. */
const struct link_map *hs_finder_named(const char *part);

/* Where this is true, only the starting objects are found until hs_finder_guarded says that frees are held back. */
bool hs_finder_needs_guard(void);
void hs_finder_guarded(void);
/* Once this is false, no search can reach a link_map that was off the list before the call. */
bool hs_finder_is_searching(void);
void hs_finder_after_fork(void);

#endif
