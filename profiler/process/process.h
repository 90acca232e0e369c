/* The library's life in a process: it starts at the first hook or at its constructor, and again in each fork child. */
#ifndef HS_PROCESS_PROCESS_H
#define HS_PROCESS_PROCESS_H

#include "profiler/arch/compiler.h"

enum hs_process_state {
    HS_PROCESS_FORKED, /* 0, which the kernel writes in a child, also where no fork handler runs */
    HS_PROCESS_NEW,
    HS_PROCESS_STARTING,
    HS_PROCESS_RUNNING,
    HS_PROCESS_OFF,
};

extern HS_HIDDEN uint32_t *hs_process_state;

bool hs_process_catch_up(void);

/* True if this process has a ledger of its own. Every way into sample/ and ledger/ asks this first. */
HS_INLINE bool hs_process_ready(void)
{
    return HS_LIKELY(HS_LOAD(*HS_LOAD(hs_process_state)) == HS_PROCESS_RUNNING) || hs_process_catch_up();
}

/* The host is installing a system call filter. From now on only the calls that malloc itself makes are safe, so its
 * fork children get no ledger. */
void hs_process_enter_sandbox(void);
/* Takes that back, since the kernel refused the filter. */
void hs_process_sandbox_refused(void);

/* Tells the collector to look at the ledger now. */
void hs_process_wake_collector(void);

/* Something that hooks more of the host, such as a language runtime. Each function may be NULL. */
struct hs_part {
    /* Runs once there is a ledger, perhaps inside the host's first malloc, before any constructor. */
    void (*start)(void);
    /* Runs in our constructor: after those of the host's libraries, and before the program's own. */
    void (*construct)(void);
    /* Runs in a fork child that has its ledger. */
    void (*after_fork)(void);
};

#define HS_REGISTER_PART(part) \
    __attribute__((used, section("hs_parts"))) static const struct hs_part *const registered_##part = &(part)

#endif
