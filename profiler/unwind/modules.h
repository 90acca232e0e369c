/* Notes in the ledger each object that a stack passes through, so that a dead process can still be symbolised.
 *
 * The loader frees an object's link_map after unmapping it, and before another can be loaded at its address. Watching
 * for that `free` shows every unloading, also those inside libc, without wrapping dlclose. */
#ifndef HS_UNWIND_MODULES_H
#define HS_UNWIND_MODULES_H

#include "profiler/ledger/layout.h"
#include "profiler/os/objects.h"

/* In the address table, a watched link_map has this value plus its module. Samples have the values below. */
enum { HS_MODULE_WATCH = HS_MAX_SAMPLES };

/* Makes the program module 1. Both strings stay valid; `folder` is the working one, for relative paths. */
bool hs_modules_start(const char *program_path, const char *folder);
void hs_modules_stop(void);

/* The module of a loaded object; 0 if there is no room. */
uint32_t hs_modules_note(const struct link_map *object);

/* Tells `watcher` of each object that is noted from now on, inside a hook. For the constructor only. */
void hs_modules_watch(void (*watcher)(const struct link_map *object));

bool hs_modules_is_at(uint32_t module, uintptr_t link_map);
void hs_modules_unloaded(uint32_t module);

#endif
