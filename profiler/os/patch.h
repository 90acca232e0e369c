/* Hooks functions that no relocation leads to, such as those of a library that is linked into the program, by writing a
 * jump over their first instructions. Every call then reaches the hook, the library's own too. For start-up only. */
#ifndef HS_OS_PATCH_H
#define HS_OS_PATCH_H

#include "profiler/arch/compiler.h"

struct hs_patch {
    uint8_t *function;
    size_t size;
    void *hook;
    void **original; /* set, before the hook can run, to code that does what the function did */
};

/* All or none: false if a function starts in a way that we do not know, or the system forbids changing code.
 * A late copy of the library only plans the jumps; see plan.h. */
bool hs_patch_all(const struct hs_patch *patches, size_t count);

#endif
