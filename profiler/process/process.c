#include "profiler/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "profiler/ledger/names.h"
#include "profiler/ledger/presence.h"
#include "profiler/os/libc.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/process/children.h"
#include "profiler/process/configuration.h"
#include "profiler/process/folder.h"
#include "profiler/process/orphans.h"
#include "profiler/process/spawn.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/live.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/sampler.h"
#include "profiler/unwind/modules.h"
#include "profiler/unwind/rules.h"

/* The linker defines these around the section that HS_REGISTER_PART fills. */
extern HS_HIDDEN const struct hs_part *const __start_hs_parts[], *const __stop_hs_parts[];

#define RUN_PARTS(moment) \
    for (const struct hs_part *const *part = __start_hs_parts; part < __stop_hs_parts; part++) \
        if ((*part)->moment) \
    (*part)->moment()

/* These concern names and records that a fork child takes over. */
enum {
    INHERITED_LOSSES = HS_LEDGER_LOST_LABELS | HS_LEDGER_LOST_NAMES | HS_LEDGER_LOST_NOTES | HS_LEDGER_LOST_HEAPS |
                       HS_LEDGER_LOST_MODULES | HS_LEDGER_LOST_MAPPING_CHANGES
};

static uint32_t first_state = HS_PROCESS_NEW;
uint32_t *hs_process_state = &first_state;

uint32_t hs_process_is_live;

static bool is_guest;
static uint32_t sandboxes;
static uint64_t fork_count;
/* Between the fork handlers, if there is a ledger. */
static __thread struct {
    const struct hs_ledger_header *from;
    int32_t *place; /* for the child's id */
    bool may_wait;
} forking;
/* Static, because a fork may come on a small stack. */
static struct hs_draft draft, parent_draft;
static struct hs_ledger_header identity;
static struct hs_ledger parent;

static const char *name_prefix(void)
{
    return is_guest ? hs_folder_guest_prefix() : "";
}

static long create_in(long folder, bool as_guest)
{
    is_guest = as_guest;
    draft.folder = (int)folder;
    return folder < 0 ? folder : hs_ledger_create(&draft, name_prefix(), &identity);
}

static long open_own_folder(void)
{
    return is_guest ? hs_folder_open_for_guest() : hs_folder_open(false);
}

/* What must be noted when the process begins, however much later it makes its ledger. */
static void note_birth(void)
{
    identity.id = hs_random_seed();
    identity.pid = (int32_t)HS_SYSTEM_CALL(getpid);
    identity.parent_pid = (int32_t)HS_SYSTEM_CALL(getppid);
    identity.start_realtime = hs_clock(CLOCK_REALTIME);
    identity.start_monotonic = hs_clock(CLOCK_MONOTONIC);
    hs_sampler_seed(hs_configuration.has_seed ? hs_configuration.seed : hs_mix(identity.id, 1));
}

static void note_fork(void)
{
    if (hs_configuration.has_seed)
        hs_configuration.seed = hs_mix(hs_configuration.seed, fork_count + 1);
    note_birth();
    if (forking.from)
        HS_STORE(*forking.place, identity.pid);
}

/* A fork child makes no folder: it may be in its host's chroot. */
static long create_ledger(bool is_forked)
{
    identity.flags = (is_forked ? HS_LEDGER_FORKED : 0) | (hs_is_late ? HS_LEDGER_ATTACHED : 0);
    identity.family = hs_configuration.family;
    identity.out_key = hs_configuration.out_key;
    identity.pid_namespace = hs_namespace_at("/proc/self/ns/pid");
    identity.time_namespace = hs_namespace_at("/proc/self/ns/time");
    identity.settings = hs_configuration.settings;

    long result = create_in(hs_folder_open(!is_forked), false);
    if (result == -EACCES && hs_configuration.root_collects)
        result = create_in(hs_folder_open_for_guest(), true);
    return result;
}

static long publish_ledger(bool is_filled)
{
    if (!is_filled) {
        hs_ledger_discard(&draft);
        return -ENOSPC;
    }
    hs_pace_start();
    return hs_ledger_publish(&draft);
}

static bool fill_first_ledger(void)
{
    if (!hs_names_start() || !hs_stacks_start() || !hs_live_start())
        return false;
    hs_configuration_describe();
    return hs_names_heap("malloc") == HS_HEAP_MALLOC && hs_names_heap("mmap") == HS_HEAP_MMAP &&
           hs_modules_start(hs_configuration.executable, hs_configuration.working_folder);
}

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
    note_birth();
    long result = create_ledger(false);
    if (result == 0)
        result = publish_ledger(fill_first_ledger());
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

static bool inherit_region(enum hs_region_kind kind, bool with_contents)
{
    const struct hs_region *original = &parent.regions[kind];
    if (hs_region_allocate(&hs_ledger.regions[kind], original->used) != 0)
        return false;
    if (with_contents)
        memcpy(hs_ledger.regions[kind].base, original->base, original->used);
    return true;
}

/* The parent runs on, and may have added names since the fork, which this process lacks. */
static void inherit_names(uint32_t *names, const uint32_t *original, size_t count)
{
    for (size_t i = 0; i < count && HS_LOAD(original[i]) < parent.regions[HS_REGION_TEXT].used; i++)
        names[i] = HS_LOAD(original[i]);
}

/* The wall clock can be set, but it is the only one that two time namespaces share. */
static uint64_t age_of_parent(void)
{
    if (identity.time_namespace == parent.header->time_namespace)
        return identity.start_monotonic - parent.header->start_monotonic;
    return identity.start_realtime - HS_MIN(parent.header->start_realtime, identity.start_realtime);
}

static bool fill_child_ledger(void)
{
    struct hs_ledger_header *header = hs_ledger.header;
    header->program = parent.header->program;
    header->command_line = parent.header->command_line;
    header->out = parent.header->out;
    header->earlier_bytes = parent.header->earlier_bytes;
    header->flags |= HS_LOAD(parent.header->flags) & INHERITED_LOSSES;
    inherit_names(header->heap_names, parent.header->heap_names, HS_MAX_HEAPS);
    inherit_names(header->notes, parent.header->notes, HS_MAX_NOTES);
    return inherit_region(HS_REGION_TEXT, true) && inherit_region(HS_REGION_MODULES, true) &&
           inherit_region(HS_REGION_SAMPLES, false) && hs_stacks_start() &&
           hs_live_inherit(&parent.regions[HS_REGION_CELLS], age_of_parent(), hs_capture_after_fork());
}

/* Under a filter a child makes no ledger, so it needs no lock, and the call could be fatal. */
static bool share_lock(bool shared)
{
    return forking.from && !HS_LOAD(sandboxes) && hs_ledger_share_lock(shared);
}

/* The removed ledgers are counted in the parent's, since this child's may be the next to go. */
static void trim_for_child(void)
{
    long folder = open_own_folder();
    if (folder < 0)
        return;
    if (!hs_orphans_is_served(folder, parent_draft.name + 1))
        HS_ADD(parent.header->removed_ledgers, hs_orphans_trim(folder, name_prefix()));
    HS_SYSTEM_CALL(close, folder);
}

/* A thread is busy at a fork if a signal handler interrupted us. */
static bool may_start_child(void)
{
    if (hs_thread.busy || HS_LOAD(sandboxes))
        return false;
    note_fork();
    return true;
}

/* The parent's lock, if this child holds it, goes last: a collector that saw a daemonising parent die before its
 * child's ledger appeared would take its work for done. */
static bool start_child(bool has_waited)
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
    parent = hs_ledger;
    parent_draft = draft;
    hs_children_forget();
    if (!(has_waited || may_start_child()) || create_ledger(true) != 0 || publish_ledger(fill_child_ledger()) != 0) {
        HS_ADD(parent.header->lost_children, 1);
        hs_ledger = parent;
        hs_ledger_detach(&hs_ledger);
        return false;
    }
    trim_for_child();
    hs_ledger_unmap(&parent);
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

static bool is_waiting(void)
{
    return HS_LOAD(*HS_LOAD(hs_process_state)) == HS_PROCESS_WAITING;
}

/* A late copy's children are detached one by one, so each needs a ledger to be found by. */
static bool may_child_wait(void)
{
    if (hs_is_late || hs_thread.busy || HS_LOAD(sandboxes) || !hs_ledger.shows_heirs)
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

static void replace_lost_collector(void)
{
    long folder = hs_folder_open(false);
    if (folder < 0)
        return;
    int host_errno = errno;
    hs_thread.busy++;
    if (!hs_orphans_is_served(folder, draft.name + 1))
        hs_spawn_again(folder);
    hs_thread.busy--;
    errno = host_errno;
    HS_SYSTEM_CALL(close, folder);
}

static void after_fork_in_parent(void)
{
    if (!forking.may_wait)
        share_lock(false);
    if (forking.from && !HS_LOAD(sandboxes) && !hs_thread.busy && hs_spawn_is_due())
        replace_lost_collector();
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

void hs_process_settle(void)
{
    if (is_waiting())
        hs_process_catch_up();
}

void hs_process_enter_sandbox(void)
{
    hs_process_ready();
    HS_ADD(sandboxes, 1);
}

void hs_process_sandbox_refused(void)
{
    HS_SUBTRACT(sandboxes, 1);
}

void hs_process_wake_collector(void)
{
    long folder = HS_LOAD(sandboxes) ? -EPERM : open_own_folder();
    if (folder < 0)
        return;
    HS_SYSTEM_CALL(utimensat, folder, draft.name + 1, NULL, AT_SYMLINK_NOFOLLOW);
    HS_SYSTEM_CALL(close, folder);
}

static void find_first_collector(void)
{
    long folder = open_own_folder();
    if (folder < 0)
        return;
    if (hs_configuration.settings.no_collector || is_guest || !hs_spawn_collector(folder))
        HS_ADD(hs_ledger.header->removed_ledgers, hs_orphans_trim(folder, name_prefix()));
    HS_SYSTEM_CALL(close, folder);
}

bool hs_process_open(void)
{
    static bool follows_forks;
    if (!start_recording(HS_PROCESS_PAUSED))
        return false;
    if (!follows_forks)
        hs_libc_at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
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
    hs_libc_at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    if (!HS_LOAD(sandboxes))
        find_first_collector();
    RUN_PARTS(construct);
    hs_thread.busy--;
    errno = host_errno;
}
