/* What a language runtime gives to the table in runtimes.c. A new one is a file or a folder that defines such a row,
 * and one line there.
 *
 * A runtime that recognises its host but cannot hook it, or hooks only a part, must say so with hs_ledger_note. */
#ifndef HS_RUNTIME_RUNTIME_H
#define HS_RUNTIME_RUNTIME_H

#include "profiler/hooks/mmap.h"
#include "profiler/sample/capture.h"

/* Each function may be NULL. */
struct hs_runtime {
    /* These two look for the runtime. Once either has returned true, the functions below them are called.
     * `start` runs once there is a ledger, perhaps inside the host's first malloc. `offer` is given each object that
     * the process started with, in our constructor, and later each that turns up on a stack, inside a hook. */
    bool (*start)(void);
    bool (*offer)(const struct link_map *object);

    hs_trace_extender *extend;
    hs_mmap_filter *backs_a_heap;
    void (*before_protect)(uintptr_t caller);
    void (*after_fork)(void);
    /* As in struct hs_part. The runtime is then looked for anew. */
    void (*stop)(void);
};

#endif
