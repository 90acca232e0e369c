/* The function that a borrowed thread runs: it loads the library if need be, and calls its entry.
 * Its machine code is copied into the process, so it refers to nothing but its argument. All pointers are addresses in
 * that process. */
#ifndef HS_LAUNCH_ATTACH_ERRAND_H
#define HS_LAUNCH_ATTACH_ERRAND_H

#include <stddef.h>
#include <time.h>

#include "profiler/ledger/attach.h"

enum hs_errand_state { HS_ERRAND_RUNNING, HS_ERRAND_WAITING, HS_ERRAND_LEAVING };

struct hs_errand {
    /* Of the process's C library. */
    long (*system_call)(long number, ...);
    int *(*errno_location)(void);
    void *(*open_library)(const char *path, int flags);
    char *(*last_error)(void); /* NULL if `open_library` leaves dlerror alone */
    ptrdiff_t error_state_at;  /* what dlerror will say, from the thread's errno; 0 if unknown */

    hs_attach_function *entry; /* NULL until the library is loaded */
    uintptr_t entry_offset;
    long request;
    char variables[16384];
    /* With a size, the library is written to a memfd, whose number is added to `path`. */
    const void *image;
    size_t image_size;
    char path[128], name[16];
    struct timespec patience; /* for the tracer to take the thread back */

    volatile int state;
    const struct hs_attach_plan *plan;
    int failure; /* an errno */
    char complaint[256];
};

void hs_errand_run(struct hs_errand *errand);
/* The linker defines these around that function. */
extern const char __start_hs_errand[], __stop_hs_errand[];

#endif
