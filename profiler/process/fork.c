#include "profiler/process/fork.h"

#include "profiler/ledger/ledger.h"
#include "profiler/os/libc.h"
#include "profiler/os/objects.h"
#include "profiler/process/children.h"
#include "profiler/process/configuration.h"
#include "profiler/process/own_ledger.h"
#include "profiler/process/process.h"
#include "profiler/process/spawn.h"
#include "profiler/sample/sampler.h"

uint32_t hs_sandboxes;

static uint64_t fork_count;
/* Between the fork handlers, if there is a ledger. */
static __thread struct {
    const struct hs_ledger_header *from;
    int32_t *place; /* for the child's id */
    bool may_wait;
} forking;

static void note_fork(void)
{
    if (hs_configuration.has_seed)
        hs_configuration.seed = hs_mix(hs_configuration.seed, fork_count + 1);
    int32_t pid = hs_own_ledger_note_birth();
    if (forking.from)
        HS_STORE(*forking.place, pid);
}

/* Under a filter a child makes no ledger, so it needs no lock, and the call could be fatal. */
static bool share_lock(bool shared)
{
    return forking.from && !HS_LOAD(hs_sandboxes) && hs_ledger_share_lock(shared);
}

/* A thread is busy at a fork if a signal handler interrupted us. */
static bool may_start_child(void)
{
    if (hs_thread.busy || HS_LOAD(hs_sandboxes))
        return false;
    note_fork();
    return true;
}

/* The parent's lock, if this child holds it, goes last: a collector that saw a daemonising parent die before its
 * child's ledger appeared would take its work for done. */
bool hs_fork_start_child(bool has_waited)
{
    hs_visits_after_fork();
    bool was_paused = hs_is_late && !HS_EXCHANGE(hs_process_is_live, false);
    if (!hs_ledger.header || !hs_ledger.header->magic) /* the parent had none, or a detached one */
        return false;
    if (!share_lock(false)) /* another thread's fork may have ended the sharing */
        hs_ledger.lock = NULL;
    if (was_paused) {
        hs_ledger_detach(&hs_ledger);
        return false;
    }
    hs_children_forget();
    if (!(has_waited || may_start_child()) || !hs_own_ledger_inherit()) {
        HS_ADD(hs_ledger.header->lost_children, 1);
        hs_ledger_detach(&hs_ledger);
        return false;
    }
    return true;
}

static bool is_waiting(void)
{
    return HS_LOAD(*HS_LOAD(hs_process_state)) == HS_PROCESS_WAITING;
}

/* A late copy's children are detached one by one, so each needs a ledger to be found by. */
static bool may_child_wait(void)
{
    if (hs_is_late || hs_thread.busy || HS_LOAD(hs_sandboxes) || !hs_ledger.shows_heirs)
        return false;
    return is_waiting() || hs_children_may_wait(hs_ledger.header);
}

static void before_fork(void)
{
    hs_visit_begin();
    forking.from = is_waiting() || hs_process_ready() ? hs_ledger.header : NULL;
    HS_ADD(fork_count, 1);
    if (!forking.from)
        return;
    forking.may_wait = may_child_wait();
    forking.place = hs_children_make_place(hs_ledger.header);
    if (!forking.may_wait)
        share_lock(true);
}

static void after_fork_in_parent(void)
{
    if (!forking.may_wait)
        share_lock(false);
    if (forking.from && !HS_LOAD(hs_sandboxes) && !hs_thread.busy && hs_spawn_is_due())
        hs_own_ledger_replace_collector();
    forking.from = NULL;
    hs_visit_end();
}

/* The child keeps its parent's ledger mapped, to copy from later. Another thread's fork may have shared the lock. */
static bool put_off_ledger(void)
{
    if (*hs_process_state != HS_PROCESS_FORKED || !forking.may_wait || share_lock(false) || !may_start_child())
        return false;
    hs_ledger.lock = NULL;
    hs_sampler_draw_gap();
    *hs_process_state = HS_PROCESS_WAITING;
    return true;
}

/* An earlier fork handler that allocates may have made the ledger already. */
static void after_fork_in_child(void)
{
    /* A late copy may have gone live since the first handler. */
    if (!forking.from && !(hs_is_late && *hs_process_state == HS_PROCESS_FORKED))
        *hs_process_state = HS_PROCESS_OFF;
    else if (hs_ledger.header == forking.from && (*hs_process_state == HS_PROCESS_RUNNING || is_waiting()))
        *hs_process_state = HS_PROCESS_FORKED; /* the kernel or a filter refused MADV_WIPEONFORK */
    if (!forking.from || !put_off_ledger())
        hs_process_ready();
    forking.from = NULL;
    hs_visit_end();
}

void hs_fork_follow(void)
{
    hs_libc_at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void hs_process_settle(void)
{
    if (is_waiting())
        hs_process_catch_up();
}
