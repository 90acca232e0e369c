/* The heap "gc": what the hooks on libgc have in common. */
#ifndef HS_RUNTIME_LIBGC_HEAP_H
#define HS_RUNTIME_LIBGC_HEAP_H

#include "profiler/os/redirect.h"

extern HS_HIDDEN struct hs_libgc_heap {
    uint32_t id;
    void *(*base)(void *pointer);
    int (*is_marked)(const void *base);
    bool (*is_own_code)(uintptr_t address);
} hs_libgc_heap;

struct hs_libgc_hooks {
    const struct hs_redirection *all;
    size_t count;
};

#define HS_LIBGC_HOOK(name, ...) {#name, (void *)hook_##name, (void **)&next_##name},

/* A copy of an address that we left below the stack pointer could keep its object alive. */
void hs_libgc_wipe_stack(void);

#endif
