/* The library's life in a process: it starts at the first hook or at its constructor, and again in each fork child.
 * A late copy is started and stopped by attach/ instead, any number of times. */
#ifndef HS_PROCESS_PROCESS_H
#define HS_PROCESS_PROCESS_H

#include "profiler/process/visit.h"

enum hs_process_state {
    HS_PROCESS_FORKED, /* 0, which the kernel writes in a child, also where no fork handler runs */
    HS_PROCESS_NEW,
    HS_PROCESS_STARTING,
    HS_PROCESS_RUNNING,
    HS_PROCESS_OFF,
    HS_PROCESS_PAUSED,  /* a late copy, while its jumps are written or taken back */
    HS_PROCESS_WAITING, /* a fork child that has put off its ledger until hs_process_ready; see children.h */
};

extern HS_HIDDEN uint32_t *hs_process_state;

bool hs_process_catch_up(void);

/* True if this process has a ledger of its own. Every way into sample/ and ledger/ asks this first,
 * within a visit. */
HS_INLINE bool hs_process_ready(void)
{
    return HS_LIKELY(HS_LOAD(*HS_LOAD(hs_process_state)) == HS_PROCESS_RUNNING) || hs_process_catch_up();
}

/* How many bytes a thread that found the process not ready may allocate before it asks again. */
uint64_t hs_process_rest(void);

/* For a late copy. Makes the ledger and starts the parts, but leaves the process paused. Complains if it cannot. */
bool hs_process_open(void);
/* Whether it has a ledger that has gone live, and was not paused since. `heapsip attach` sets this, and then the state.
 */
extern HS_HIDDEN uint32_t hs_process_is_live;
/* Pauses, and lets go of the ledger if there is one. False while a visit prevents that. */
bool hs_process_close(void);

/* Makes the ledger if this process has put it off. Safe at any time, and outside a visit. */
void hs_process_settle(void);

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
    /* Runs when a late copy lets go of its ledger, and no visit lasts. It forgets all that it knows of the ledger, and
     * takes back the hooks that are no jumps. `start` and `construct` may run again. */
    void (*stop)(void);
};

#define HS_REGISTER_PART(part) \
    __attribute__((used, section("hs_parts"))) static const struct hs_part *const registered_##part = &(part)

#endif
