#include "profiler/process/process.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "profiler/ledger/names.h"
#include "profiler/os/libc.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/process/children.h"
#include "profiler/process/configuration.h"
#include "profiler/process/fork.h"
#include "profiler/process/own_ledger.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/live.h"
#include "profiler/sample/sampler.h"
#include "profiler/unwind/rules.h"

/* The linker defines these around the section that HS_REGISTER_PART fills. */
extern HS_HIDDEN const struct hs_part *const __start_hs_parts[], *const __stop_hs_parts[];

#define RUN_PARTS(moment) \
    for (const struct hs_part *const *part = __start_hs_parts; part < __stop_hs_parts; part++) \
        if ((*part)->moment) \
    (*part)->moment()

static uint32_t first_state = HS_PROCESS_NEW;
uint32_t *hs_process_state = &first_state;

uint32_t hs_process_is_live;

static bool set_state(enum hs_process_state wanted)
{
    uint32_t *state = hs_process_state != &first_state ? hs_process_state : hs_map(HS_PAGE_BYTES);
    if (!state)
        return false;
    HS_SYSTEM_CALL(madvise, state, HS_PAGE_BYTES, MADV_WIPEONFORK);
    *state = wanted;
    HS_STORE(hs_process_state, state);
    return true;
}

static bool start_recording(enum hs_process_state meanwhile)
{
    if (!hs_configuration_read())
        return false;
    if (!set_state(meanwhile)) {
        HS_COMPLAIN("not profiling: there is no memory");
        return false;
    }
    hs_own_ledger_note_birth();
    long result = hs_own_ledger_make_first();
    if (result == 0) {
        hs_names_begin_index();
        RUN_PARTS(start);
    } else if (!hs_configuration.under_run || hs_is_late) {
        HS_COMPLAIN("not profiling: cannot make a ledger in ", hs_configuration.ledgers, ": ",
                    result == -EPERM ? "it is not a private folder of this user" : hs_error_text((int)-result));
    }
    return result == 0;
}

static bool start(void)
{
    hs_objects_start();
    hs_clock_start();
    if (hs_objects_defining("heapsip_library", NULL) != hs_objects_self()) /* this copy is late, or not the first */
        return false;
    /* The environment of a setuid program is not to be trusted. */
    if (getauxval(AT_SECURE))
        return false;
    if (!hs_libc_start()) {
        HS_COMPLAIN("not profiling: this program's C library is no glibc or musl that heapsip knows");
        return false;
    }
    return start_recording(HS_PROCESS_STARTING);
}

static bool start_child(bool has_waited)
{
    if (!hs_fork_start_child(has_waited))
        return false;
    RUN_PARTS(after_fork);
    hs_process_is_live = hs_is_late;
    return true;
}

HS_COLD bool hs_process_catch_up(void)
{
    uint32_t state = HS_LOAD(*HS_LOAD(hs_process_state));
    if ((state != HS_PROCESS_NEW && state != HS_PROCESS_FORKED && state != HS_PROCESS_WAITING) ||
        !HS_REPLACE(*hs_process_state, state, HS_PROCESS_STARTING))
        return state == HS_PROCESS_RUNNING;
    int host_errno = errno;
    bool running = state == HS_PROCESS_NEW ? start() : start_child(state == HS_PROCESS_WAITING);
    HS_STORE(*hs_process_state, running ? HS_PROCESS_RUNNING : HS_PROCESS_OFF);
    errno = host_errno;
    return running;
}

uint64_t hs_process_rest(void)
{
    enum { UNTIL_ATTACHED_AGAIN = 16 * 1024 };
    if (HS_LOAD(*hs_process_state) != HS_PROCESS_OFF)
        return 0;
    return hs_is_late ? UNTIL_ATTACHED_AGAIN : INT64_MAX;
}

void hs_process_enter_sandbox(void)
{
    hs_process_ready();
    HS_ADD(hs_sandboxes, 1);
}

void hs_process_sandbox_refused(void)
{
    HS_SUBTRACT(hs_sandboxes, 1);
}

void hs_process_wake_collector(void)
{
    if (!HS_LOAD(hs_sandboxes))
        hs_own_ledger_wake_collector();
}

bool hs_process_open(void)
{
    static bool follows_forks;
    if (!start_recording(HS_PROCESS_PAUSED))
        return false;
    if (!follows_forks)
        hs_fork_follow();
    follows_forks = true;
    RUN_PARTS(construct);
    return true;
}

bool hs_process_close(void)
{
    HS_STORE(hs_process_is_live, false);
    (void)HS_EXCHANGE(*hs_process_state, HS_PROCESS_PAUSED);
    if (hs_ledger.header) {
        if (hs_visits_last())
            return false;
        HS_SET_BITS(hs_ledger.header->flags, HS_LEDGER_DETACHED);
        RUN_PARTS(stop);
        hs_children_forget();
        hs_ledger_unmap(&hs_ledger);
    }
    hs_live_stop();
    hs_rules_stop();
    hs_stacks_stop();
    hs_names_stop();
    hs_capture_after_fork();
    return true;
}

__attribute__((constructor)) static void construct(void)
{
    if (!hs_process_ready())
        return;
    int host_errno = errno;
    hs_thread.busy++;
    hs_fork_follow();
    if (!HS_LOAD(hs_sandboxes))
        hs_own_ledger_find_collector();
    RUN_PARTS(construct);
    hs_thread.busy--;
    errno = host_errno;
}
