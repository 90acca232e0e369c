/* Hooks functions of one loaded object without exporting their names.
 *
 * An exported hook exists in every host. It would answer a weak reference that asks whether jemalloc is there, and
 * would capture a C++ plugin that a C program opens privately. So hooks for functions that only some hosts have are
 * written into the defining object's symbol table, for later look-ups, and into the slots that are already bound.
 * For start-up only. */
#ifndef HS_OS_REDIRECT_H
#define HS_OS_REDIRECT_H

#include "profiler/os/objects.h"

struct hs_redirection {
    const char *name;
    void *hook;
    void **original; /* set before the hook can run */
};

/* Redirects each name of which `owner` has the first definition. The owner's own calls stay as they were.
 * False if the system refused to let us write.
 * In a late copy of the library the host may hold pointers to them, so this plans jumps instead; see plan.h. */
bool hs_redirect(const struct link_map *owner, const struct hs_redirection *redirections, size_t count);

/* Changes each pointer to `function` in the object's writable segments. False unless there were some, and all changed.
 */
bool hs_redirect_pointers(const struct link_map *object, void *function, void *hook);

#endif
