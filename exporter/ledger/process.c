#include "exporter/ledger/process.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "exporter/base/lock.h"
#include "exporter/base/text.h"
#include "exporter/ledger/command.h"
#include "exporter/ledger/losses.h"
#include "exporter/proc/maps.h"
#include "exporter/proc/status.h"

enum { MAX_NAME_LENGTH = 64 };

/* Times from a ledger are held below this, so that sums of two cannot overflow. */
#define MAX_TIME (UINT64_C(1) << 61)

static char *make_name(const struct hs_ledger_copy *copy)
{
    g_autofree char *base = g_path_get_basename(hs_ledger_text(copy, copy->header.program));
    const char *start = base + strspn(base, "-./");
    char *name = g_strndup(*start ? start : "process", MAX_NAME_LENGTH);
    return g_strcanon(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-", '_');
}

static char *make_folder_name(const struct hs_process *process)
{
    time_t seconds = (time_t)(process->start_realtime / HS_SECOND);
    struct tm parts;
    char started[32];
    strftime(started, sizeof started, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
    return g_strdup_printf("%s.%s.%d.%016" PRIx64, process->name, started, process->own_pid, process->id);
}

static bool has_mapped(pid_t pid, const char *ending)
{
    g_autoptr(GArray) regions = hs_regions_read(pid, NULL);
    for (guint i = 0; regions && i < regions->len; i++)
        if (g_str_has_suffix(g_array_index(regions, struct hs_region, i).path, ending))
            return true;
    return false;
}

pid_t hs_find_host(const struct hs_ledger_header *header)
{
    if (header->pid_namespace || !(header->flags & HS_LEDGER_ATTACHED))
        return hs_find_pid(header->pid_namespace, header->pid);
    /* It was attached to in a root without /proc, and so could not name its namespace. */
    g_autofree char *ending = g_strdup_printf(".%016" PRIx64 HS_LEDGER_SUFFIX, header->id);
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);
        if (pid > 0 && hs_task_own_id(pid) == header->pid && has_mapped(pid, ending))
            return pid;
    }
    return 0;
}

struct hs_process *hs_process_open(int descriptor, struct hs_symbols *symbols, GError **error)
{
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read_names(descriptor, error);
    if (!copy) {
        close(descriptor);
        return NULL;
    }
    const struct hs_ledger_header *header = &copy->header;
    struct stat status;
    struct hs_process *process = g_atomic_rc_box_new(struct hs_process);
    *process = (struct hs_process){
        .descriptor = descriptor,
        .owner = fstat(descriptor, &status) == 0 ? status.st_uid : (uid_t)-1,
        .id = header->id,
        .family = header->family,
        .pid_namespace = header->pid_namespace,
        .own_pid = MAX(header->pid, 0),
        .parent_pid = header->parent_pid,
        .pid = hs_ledger_is_alive(descriptor) ? hs_find_host(header) : 0,
        .forked = header->flags & HS_LEDGER_FORKED,
        .attached = header->flags & HS_LEDGER_ATTACHED,
        .earlier_bytes = header->earlier_bytes,
        .start_realtime = (int64_t)MIN(header->start_realtime, MAX_TIME),
        .start_monotonic = hs_ledger_start(header),
        .settings = header->settings,
        .name = make_name(copy),
        .command_line = g_strdup(hs_ledger_text(copy, header->command_line)),
    };
    process->settings.every = CLAMP(process->settings.every, HS_SECOND / 10, MAX_TIME);
    process->folder_name = make_folder_name(process);
    process->floors = hs_floors_new();
    process->namer = symbols ? hs_namer_new(symbols, process->pid, process->own_pid, process->owner) : NULL;
    g_mutex_init(&process->lock);
    return process;
}

struct hs_process *hs_process_hold(struct hs_process *process)
{
    return g_atomic_rc_box_acquire(process);
}

static void clear_process(gpointer data)
{
    struct hs_process *process = data;
    close(process->descriptor);
    hs_witness_close(&process->witness);
    hs_namer_free(process->namer);
    hs_floors_free(process->floors);
    g_mutex_clear(&process->lock);
    g_free(process->name);
    g_free(process->command_line);
    g_free(process->folder_name);
    g_free(process->cgroup.folder);
}

void hs_process_release(struct hs_process *process)
{
    g_atomic_rc_box_release_full(process, clear_process);
}

int64_t hs_process_elapsed(struct hs_process *process)
{
    HS_LOCK_FOR_SCOPE(&process->lock);
    return process->ended ? process->ended : MAX(hs_now() - process->start_monotonic, 1);
}

/* The kernel counts a kill, and at once sends the signal. So in this order, the count is of other victims. */
static void count_survived_kills(struct hs_process *process)
{
    uint64_t kills = hs_cgroup_oom_kills(&process->cgroup);
    if (kills > process->survived_oom_kills && !hs_is_doomed(process->pid))
        process->survived_oom_kills = kills;
}

/* After a death or exec the id may be another image's, so a reading counts only if the ledger is alive after it. */
static void take_sighting(struct hs_process *process, const struct hs_ledger_copy *present)
{
    struct hs_sighting sighting = {.elapsed = hs_process_elapsed(process)};
    HS_LOCK_FOR_SCOPE(&process->lock);
    if (process->ended || !process->pid)
        return;
    sighting.residence = process->last.residence;
    hs_residence_update(&sighting.residence, process->pid, process->descriptor, present);
    if (!hs_read_rss(process->pid, &sighting.usage) || !hs_ledger_is_alive(process->descriptor))
        return;
    /* An exec lets go of the ledger a moment after the new image has its memory. */
    if (sighting.usage.rss_peak < process->last.usage.rss_peak / 2 &&
        hs_witness_ask(&process->witness).kind == HS_END_EXEC)
        return;
    if (hs_cgroup_locate(&process->cgroup, process->pid))
        process->earlier_oom_kills = process->survived_oom_kills = hs_cgroup_oom_kills(&process->cgroup);
    else
        count_survived_kills(process);
    hs_cgroup_read_usage(&process->cgroup, &sighting.usage);
    if (!process->earlier_bytes) /* the host has no /proc */
        process->earlier_bytes = sighting.usage.rss_anonymous;
    process->last = sighting;
    if (sighting.usage.rss >= process->highest.usage.rss)
        process->highest = sighting;
}

void hs_process_observe(struct hs_process *process)
{
    take_sighting(process, NULL);
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read_names(process->descriptor, NULL);
    if (!copy)
        return;
    hs_namer_update(process->namer, copy);
    if (process->pid && !copy->header.watch_failures && hs_has_allocation_limit(process->pid))
        hs_ledger_watch_failures(process->descriptor);
}

void hs_process_extend_trail(struct hs_process *process, const struct hs_ledger_header *header)
{
    int64_t elapsed = hs_process_elapsed(process);
    HS_LOCK_FOR_SCOPE(&process->lock);
    struct hs_trail *trail = &process->trail;
    if (trail->count > 0 && elapsed - trail->points[trail->count - 1].elapsed < trail->spacing)
        return;
    if (trail->count == HS_TRAIL_POINTS) {
        trail->count /= 2;
        for (size_t i = 0; i < trail->count; i++)
            trail->points[i] = trail->points[2 * i];
        trail->spacing = (elapsed - trail->points[0].elapsed) / trail->count;
    }
    trail->points[trail->count].elapsed = elapsed;
    memcpy(trail->points[trail->count++].live_bytes, header->live_bytes, sizeof header->live_bytes);
}

void hs_process_watch(struct hs_process *process, bool may_keep_descriptor)
{
    process->witness = hs_witness_open(process->pid, may_keep_descriptor);
    /* After an exec, that was the next image. */
    if (process->witness.pid && !hs_ledger_is_alive(process->descriptor))
        process->witness.arguments = 0;
}

void hs_process_note_survival(struct hs_process *process)
{
    HS_LOCK_FOR_SCOPE(&process->lock);
    if (!process->ended && process->pid)
        count_survived_kills(process);
}

void hs_process_end(struct hs_process *process, int64_t elapsed)
{
    HS_LOCK_FOR_SCOPE(&process->lock);
    process->ended = CLAMP(elapsed, 1, (int64_t)MAX_TIME);
    struct hs_end seen = hs_witness_ask(&process->witness);
    /* The witness knows the name of the next program, but takes a quick one's end for this one's. */
    if (process->end.kind == HS_END_UNKNOWN || seen.kind == HS_END_EXEC)
        process->end = seen;
    uint64_t kills = hs_cgroup_oom_kills(&process->cgroup);
    hs_cgroup_forget_if_gone(&process->cgroup);
    process->oom_kills = kills - MIN(kills, process->earlier_oom_kills);
}

void hs_process_learn_end(struct hs_process *process, struct hs_end end)
{
    HS_LOCK_FOR_SCOPE(&process->lock);
    if (process->end.kind == HS_END_UNKNOWN)
        process->end = end;
}

struct hs_end hs_process_outcome(struct hs_process *process)
{
    HS_LOCK_FOR_SCOPE(&process->lock);
    struct hs_end end = process->end;
    bool is_unclaimed = process->earlier_oom_kills + process->oom_kills > process->survived_oom_kills;
    if (process->oom_kills && is_unclaimed && (end.kind == HS_END_UNKNOWN || end.signal == SIGKILL))
        end.kind = HS_END_OOM;
    return end;
}

static void add_number(struct hs_profile *profile, const char *key, uint64_t value)
{
    hs_profile_add_fact(profile, key, "%" PRIu64, MIN(value, INT64_MAX));
}

static void add_identity(struct hs_profile *profile, const struct hs_process *process)
{
    g_autofree char *command = hs_quote_arguments(process->command_line);
    add_number(profile, "format", 1);
    hs_profile_add_fact(profile, "process", "%016" PRIx64, process->id);
    hs_profile_add_fact(profile, "name", "%s", process->name);
    add_number(profile, "pid", (uint64_t)process->own_pid);
    add_number(profile, "parent_pid", (uint64_t)MAX(process->parent_pid, 0));
    hs_profile_add_fact(profile, "command", "%s", command);
    add_number(profile, "started", (uint64_t)process->start_realtime);
}

static void add_sighting(struct hs_profile *profile, struct hs_process *process, enum hs_reason reason)
{
    HS_LOCK_FOR_SCOPE(&process->lock);
    struct hs_sighting sighting = reason == HS_REASON_PEAK ? process->highest : process->last;
    sighting.usage.rss_peak = process->last.usage.rss_peak;
    /* A short peak falls between two sightings, and neither says what was resident then. */
    if (reason == HS_REASON_PEAK && sighting.usage.rss < sighting.usage.rss_peak - sighting.usage.rss_peak / 5)
        sighting.usage.rss = 0;
    else
        hs_residence_add_facts(profile, &sighting.residence, process->attached);
    hs_add_usage_facts(profile, &sighting.usage);
    if (process->attached)
        add_number(profile, "earlier", process->earlier_bytes);
    if (sighting.usage.rss)
        add_number(profile, "rss_elapsed", (uint64_t)sighting.elapsed);
    if (reason == HS_REASON_FINAL && process->cgroup.folder)
        add_number(profile, "oom_kills", process->oom_kills);
}

static void add_trail(struct hs_profile *profile, const struct hs_trail *trail, enum hs_view view, int64_t until)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < trail->count && trail->points[i].elapsed <= until; i++)
        g_string_append_printf(text, "%s%" PRId64 ":%" PRIu64, i ? "," : "", trail->points[i].elapsed,
                               trail->points[i].live_bytes[view]);
    if (text->len)
        hs_profile_add_fact(profile, "trail", "%s", text->str);
}

static void add_time(struct hs_profile *profile, struct hs_process *process, const struct hs_ledger_copy *copy,
                     enum hs_mark_kind moment, enum hs_view view)
{
    const struct hs_ledger_header *header = &copy->header;
    /* Naming the frames may have taken seconds since the copy was made. */
    int64_t elapsed = MIN(hs_process_elapsed(process), MAX(copy->read_at - process->start_monotonic, 1));
    int64_t shown = (int64_t)MIN(
        moment == HS_NOW ? MAX((uint64_t)elapsed, header->last_sample_time) : header->marks[moment].time, MAX_TIME);
    /* The wall clock may have been set since the start. That matters only if we saw the process live. */
    HS_LOCK_FOR_SCOPE(&process->lock);
    int64_t start = process->ended && !process->pid ? process->start_realtime
                                                    : g_get_real_time() * 1000 - (hs_now() - process->start_monotonic);
    profile->time = start + shown;
    add_number(profile, "elapsed", (uint64_t)shown);
    add_number(profile, "samples", moment == HS_NOW ? header->serial : header->marks[moment].serial);
    add_trail(profile, &process->trail, view, shown);
}

struct hs_profile *hs_process_profile(struct hs_process *process, const struct hs_ledger_copy *copy,
                                      enum hs_mark_kind moment, enum hs_view view, enum hs_reason reason,
                                      GArray *addresses)
{
    const struct hs_ledger_header *header = &copy->header;
    bool with_failure = reason == HS_REASON_FAILURE && view == HS_VIEW_HEAPS;
    if (view == HS_VIEW_HEAPS)
        take_sighting(process, moment == HS_NOW ? copy : NULL);
    struct hs_profile *profile = hs_rows_build(copy, process->namer, process->floors, view, with_failure, addresses);
    add_identity(profile, process);
    add_time(profile, process, copy, moment, view);
    hs_profile_add_fact(profile, "reason", "%s", hs_reason_name(reason));
    if (view == HS_VIEW_MAPPINGS)
        hs_profile_add_fact(profile, "view", "mmap");
    add_sighting(profile, process, reason);
    if (reason == HS_REASON_FINAL) {
        struct hs_end end = hs_process_outcome(process);
        hs_end_add_facts(profile, &end);
    }
    add_number(profile, "mapped", hs_view_totals(copy, HS_VIEW_MAPPINGS).live_bytes);

    const struct hs_ledger_mark *peak = &header->marks[view == HS_VIEW_HEAPS ? HS_MARK_PEAK : HS_MARK_MAPPING_PEAK];
    add_number(profile, "peak", peak->value);
    add_number(profile, "peak_elapsed", peak->time);
    if (reason == HS_REASON_FAILURE)
        hs_profile_add_fact(profile, "failed_size", "%" PRIu64, header->failed_size);
    if (header->marks[HS_MARK_FAILURE].value)
        add_number(profile, "failures", header->marks[HS_MARK_FAILURE].value);
    hs_losses_add_facts(profile, copy, view);
    return profile;
}
