#include "profiler/process/own_ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "profiler/ledger/names.h"
#include "profiler/ledger/presence.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/process/configuration.h"
#include "profiler/process/folder.h"
#include "profiler/process/orphans.h"
#include "profiler/process/spawn.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/live.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/sampler.h"
#include "profiler/unwind/modules.h"

/* These concern names and records that a fork child takes over. */
enum {
    INHERITED_LOSSES = HS_LEDGER_LOST_LABELS | HS_LEDGER_LOST_NAMES | HS_LEDGER_LOST_NOTES | HS_LEDGER_LOST_HEAPS |
                       HS_LEDGER_LOST_MODULES | HS_LEDGER_LOST_MAPPING_CHANGES
};

static bool is_guest;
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

int32_t hs_own_ledger_note_birth(void)
{
    identity.id = hs_random_seed();
    identity.pid = (int32_t)HS_SYSTEM_CALL(getpid);
    identity.parent_pid = (int32_t)HS_SYSTEM_CALL(getppid);
    identity.start_realtime = hs_clock(CLOCK_REALTIME);
    identity.start_monotonic = hs_clock(CLOCK_MONOTONIC);
    hs_sampler_seed(hs_configuration.has_seed ? hs_configuration.seed : hs_mix(identity.id, 1));
    return identity.pid;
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

long hs_own_ledger_make_first(void)
{
    long result = create_ledger(false);
    return result == 0 ? publish_ledger(fill_first_ledger()) : result;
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

bool hs_own_ledger_inherit(void)
{
    parent = hs_ledger;
    parent_draft = draft;
    if (create_ledger(true) != 0 || publish_ledger(fill_child_ledger()) != 0) {
        hs_ledger = parent;
        return false;
    }
    trim_for_child();
    hs_ledger_unmap(&parent);
    return true;
}

void hs_own_ledger_find_collector(void)
{
    long folder = open_own_folder();
    if (folder < 0)
        return;
    if (hs_configuration.settings.no_collector || is_guest || !hs_spawn_collector(folder))
        HS_ADD(hs_ledger.header->removed_ledgers, hs_orphans_trim(folder, name_prefix()));
    HS_SYSTEM_CALL(close, folder);
}

void hs_own_ledger_replace_collector(void)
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

void hs_own_ledger_wake_collector(void)
{
    long folder = open_own_folder();
    if (folder < 0)
        return;
    HS_SYSTEM_CALL(utimensat, folder, draft.name + 1, NULL, AT_SYMLINK_NOFOLLOW);
    HS_SYSTEM_CALL(close, folder);
}
