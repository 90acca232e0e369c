/* Shows other processes that this one is alive, without keeping a descriptor.
 *
 * A mapping keeps its file open, and so keeps a flock on it until death or exec. On a stacked file system, such as
 * overlayfs, it keeps only the file underneath, and the lock is lost. There the mapping is of a beacon instead; see
 * struct hs_ledger_beacon. For start-up and fork only. */
#ifndef HS_LEDGER_PRESENCE_H
#define HS_LEDGER_PRESENCE_H

#include "profiler/arch/compiler.h"

/* Returns the address of a mapping of one page, at `wish` if that is free, or an error number negated. The file counts
 * as held for as long as that mapping lasts. `lock` is LOCK_EX or LOCK_SH. */
long hs_presence_show(long folder, const char *name, int lock, uintptr_t wish);

/* Whether a process holds this file. If it is held by none, the descriptor is left with a lock. */
bool hs_presence_is_shown(long descriptor);

/* The inode of a namespace, such as /proc/self/ns/pid; 0 if that is out of sight. */
uint64_t hs_namespace_at(const char *path);

#endif
