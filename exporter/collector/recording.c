#include "exporter/collector/recording.h"

#include "exporter/formats/pprof.h"
#include "exporter/ledger/appetite.h"

#define SECOND ((int64_t)HS_SECOND)
#define MILLISECOND (SECOND / 1000)
/* A descendant leaves a folder once it reaches either. */
#define WORTHY_AGE SECOND
#define WORTHY_BYTES (UINT64_C(8) << 20)
/* A fork child must not have inherited this much of those bytes. */
#define WORTHY_OWN_BYTES (UINT64_C(2) << 20)
/* How long a `final` waits for `run` to tell a status that the kernel did not. */
#define STATUS_PATIENCE SECOND

static const enum hs_mark_kind peak_marks[HS_VIEW_COUNT] = {HS_MARK_PEAK, HS_MARK_MAPPING_PEAK};

static void resume_view(struct hs_recording *recording, enum hs_view view)
{
    const struct hs_process *process = recording->process;
    const struct hs_ledger_mark *failure = &recording->header.marks[HS_MARK_FAILURE];
    struct hs_view_record *record = &recording->views[view];
    g_autoptr(GArray) shelf = hs_output_list(recording->output, process->folder_name, view);
    record->peak_sequence = 0;
    for (guint i = 0; i < shelf->len; i++) {
        const struct hs_stored_profile *stored = &g_array_index(shelf, struct hs_stored_profile, i);
        int64_t elapsed = MAX(stored->modified - process->start_realtime, 0);
        record->sequence = MAX(record->sequence, stored->sequence);
        record->has_final |= stored->reason == HS_REASON_FINAL;
        recording->newest_file = MAX(recording->newest_file, elapsed);
        if (stored->reason == HS_REASON_PEAK)
            record->peak_sequence = stored->sequence;
        if (stored->reason == HS_REASON_FAILURE && (uint64_t)elapsed > failure->time)
            recording->failures_written = failure->value;
    }
    if (!record->peak_sequence)
        record->peak_bytes = 0;
}

/* While the output folder is out of reach, what it holds is unknown. */
static void resume(struct hs_recording *recording)
{
    if (recording->resumed && !recording->output->fault)
        return;
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        resume_view(recording, view);
    recording->resumed = true;
}

static void retry_soon(struct hs_recording *recording)
{
    recording->next_retry = hs_now() + MIN(recording->every, 2 * SECOND);
}

/* A lack of memory is treated as a full disk is: periodic profiles are skipped, and the last ones wait. */
static bool has_room(struct hs_recording *recording, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (hs_ledger_check_room(recording->process->descriptor, &cause))
        return true;
    hs_output_say_once(recording->output, cause->message);
    retry_soon(recording);
    recording->listener(recording->context, recording, NULL);
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

static char *write_view(struct hs_recording *recording, const struct hs_ledger_copy *copy, enum hs_mark_kind moment,
                        enum hs_view view, enum hs_reason reason)
{
    uint32_t sequence = recording->views[view].sequence + 1;
    g_autoptr(hs_profile) profile = hs_process_profile(recording->process, copy, moment, view, reason, NULL);
    hs_profile_add_fact(profile, "sequence", "%u", sequence);
    g_autoptr(GBytes) bytes = hs_pprof_write(profile, HS_PPROF_WHOLE);
    if (recording->keep_bytes)
        recording->output->keep_bytes = recording->keep_bytes;
    char *path = hs_output_write(recording->output, recording->process->folder_name, view, sequence, reason, bytes);
    if (path) {
        recording->views[view].sequence = sequence;
        recording->views[view].has_final |= reason == HS_REASON_FINAL;
    } else {
        retry_soon(recording);
    }
    recording->listener(recording->context, recording, path);
    return path;
}

static void complain(struct hs_recording *recording, const GError *error)
{
    if (!recording->complained)
        hs_say("no profile of %s (%d): %s", recording->process->name, recording->process->own_pid, error->message);
    recording->complained = true;
}

/* Writes both views, the heaps' last, and gives that file's path. Where a mark keeps moving, now is as good. */
static char *write_moment(struct hs_recording *recording, enum hs_mark_kind moment, enum hs_reason reason,
                          GError **error)
{
    if (!has_room(recording, error))
        return NULL;
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read(recording->process->descriptor, moment, NULL);
    g_autoptr(GError) cause = NULL;
    if (!copy && !(copy = hs_ledger_read(recording->process->descriptor, moment = HS_NOW, &cause))) {
        complain(recording, cause);
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    resume(recording);
    if (hs_view_totals(copy, HS_VIEW_MAPPINGS).used && !recording->views[HS_VIEW_MAPPINGS].has_final)
        g_free(write_view(recording, copy, moment, HS_VIEW_MAPPINGS, reason));
    char *path = write_view(recording, copy, moment, HS_VIEW_HEAPS, reason);
    if (!path)
        (void)hs_fail(error, "%s", recording->output->fault);
    return path;
}

static bool record_moment(struct hs_recording *recording, enum hs_mark_kind moment, enum hs_reason reason)
{
    g_autofree char *path = write_moment(recording, moment, reason, NULL);
    return path != NULL;
}

char *hs_recording_dump(struct hs_recording *recording, GError **error)
{
    recording->descendant = false;
    return write_moment(recording, HS_NOW, HS_REASON_REQUEST, error);
}

/* While the heap is near its peak, periodic profiles show as much, and the mark would not hold still. */
static bool is_peak_due(const struct hs_recording *recording, enum hs_view view)
{
    uint64_t peak = recording->header.marks[peak_marks[view]].value, written = recording->views[view].peak_bytes;
    if (recording->dead)
        return peak > written;
    return peak - peak / 20 > written && peak - peak / 5 > recording->header.live_bytes[view];
}

static void record_peak(struct hs_recording *recording, enum hs_view view)
{
    struct hs_view_record *record = &recording->views[view];
    if (!is_peak_due(recording, view) || !has_room(recording, NULL))
        return;
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read(recording->process->descriptor, peak_marks[view], NULL);
    g_autofree char *path = copy ? write_view(recording, copy, peak_marks[view], view, HS_REASON_PEAK) : NULL;
    if (!path)
        return;
    if (record->peak_sequence)
        hs_output_delete(recording->output, recording->process->folder_name, view, record->peak_sequence,
                         HS_REASON_PEAK);
    record->peak_sequence = record->sequence;
    record->peak_bytes = copy->header.marks[peak_marks[view]].value;
}

static void record_peaks(struct hs_recording *recording)
{
    resume(recording);
    record_peak(recording, HS_VIEW_MAPPINGS);
    record_peak(recording, HS_VIEW_HEAPS);
}

/* One a period. If the process dies within it, its last failure is the one that matters, and replaces the other. */
static void record_failure(struct hs_recording *recording)
{
    uint64_t failures = recording->header.marks[HS_MARK_FAILURE].value;
    bool too_soon = recording->failure_written_at && hs_now() - recording->failure_written_at < recording->every;
    if (failures == 0)
        return;
    resume(recording);
    if (failures == recording->failures_written || (too_soon && !recording->dead))
        return;
    uint32_t before[HS_VIEW_COUNT] = {recording->views[0].sequence, recording->views[1].sequence};
    if (!record_moment(recording, HS_MARK_FAILURE, HS_REASON_FAILURE))
        return;
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++) {
        struct hs_view_record *record = &recording->views[view];
        if (too_soon && record->failure_sequence)
            hs_output_delete(recording->output, recording->process->folder_name, view, record->failure_sequence,
                             HS_REASON_FAILURE);
        record->failure_sequence = record->sequence == before[view] ? 0 : record->sequence;
    }
    recording->failures_written = failures;
    recording->failure_written_at = hs_now();
}

/* It is acknowledged even if the disk refused it, or the host's next request would wait in vain. */
static void record_request(struct hs_recording *recording)
{
    uint32_t requests = (uint32_t)recording->header.marks[HS_MARK_REQUEST].value;
    if (requests != recording->header.requests_taken &&
        (record_moment(recording, HS_MARK_REQUEST, HS_REASON_REQUEST) || !recording->dead))
        hs_ledger_acknowledge_request(recording->process->descriptor, requests);
}

/* The latest moment at which the process is known to have lived. */
static int64_t last_sign_of_life(const struct hs_recording *recording)
{
    uint64_t latest = MAX((uint64_t)recording->seen_alive, recording->header.last_sample_time);
    for (size_t mark = 0; mark < HS_MARK_COUNT; mark++)
        latest = MAX(latest, recording->header.marks[mark].time);
    return (int64_t)MIN(latest, INT64_MAX);
}

static bool has_held_much(const struct hs_ledger_header *header, enum hs_view view)
{
    uint64_t stacks = view == HS_VIEW_MAPPINGS ? header->thread_stack_bytes : 0, own = header->own_peaks[view];
    return header->marks[peak_marks[view]].value >= WORTHY_BYTES + stacks && (!own || own > WORTHY_OWN_BYTES + stacks);
}

static bool is_worth_a_folder(const struct hs_recording *recording)
{
    const struct hs_ledger_mark *marks = recording->header.marks;
    return !recording->descendant || last_sign_of_life(recording) >= WORTHY_AGE ||
           has_held_much(&recording->header, HS_VIEW_HEAPS) || has_held_much(&recording->header, HS_VIEW_MAPPINGS) ||
           marks[HS_MARK_FAILURE].value || marks[HS_MARK_REQUEST].value;
}

/* True if it leaves a folder. One that died unseen may have had its folder from an earlier collector. */
static bool notice_death(struct hs_recording *recording)
{
    int64_t age = hs_process_elapsed(recording->process);
    recording->dead = true;
    recording->died = hs_now();
    bool is_child_with_samples = recording->header.own_peaks[HS_VIEW_HEAPS] > 1;
    if (!is_worth_a_folder(recording) && age < WORTHY_AGE && !is_child_with_samples)
        return false;
    recording->resumed = false; /* its peak may have been deleted since */
    resume(recording);
    /* If we were busy, as with debug data, it may have died long ago. To date that now would give it an idle tail. */
    bool was_watched = recording->seen_alive && hs_now() < recording->next_sighting + 250 * MILLISECOND;
    bool just_died = was_watched || age < WORTHY_AGE;
    hs_process_end(recording->process, just_died ? age : MAX(last_sign_of_life(recording), recording->newest_file));
    return is_worth_a_folder(recording) || (recording->seen_alive && age >= WORTHY_AGE) ||
           recording->views[HS_VIEW_HEAPS].sequence > 0 || (is_child_with_samples && recording->process->end.signal);
}

static bool record_death(struct hs_recording *recording)
{
    if (!recording->dead && !notice_death(recording))
        return true;
    if (recording->views[HS_VIEW_HEAPS].has_final)
        return true;
    recording->next_look = recording->died + STATUS_PATIENCE;
    if (recording->awaits_status && recording->process->end.kind == HS_END_UNKNOWN && hs_now() < recording->next_look)
        return false;
    recording->next_retry = 0;
    record_request(recording);
    record_failure(recording);
    record_peaks(recording);
    /* Even if those found no room, this one may. A ledger that cannot be read will not mend. */
    bool written = record_moment(recording, HS_NOW, HS_REASON_FINAL);
    recording->next_look = recording->next_retry;
    return written || !recording->next_retry;
}

static void record_period(struct hs_recording *recording, int64_t now)
{
    int64_t start = recording->process->start_monotonic;
    if (!recording->next_periodic)
        recording->next_periodic = start + recording->every;
    if (now < recording->next_periodic)
        return;
    if (is_worth_a_folder(recording)) {
        record_peaks(recording);
        record_moment(recording, HS_NOW, HS_REASON_PERIODIC);
    }
    recording->next_periodic = start + ((hs_now() - start) / recording->every + 1) * recording->every;
}

/* A young process is looked at often, since it may not get old. Later looks of all processes share a wake-up. */
static int64_t next_sighting(const struct hs_recording *recording, int64_t now)
{
    if (recording->seen_alive >= 2 * SECOND)
        return (now / SECOND + 1) * SECOND;
    int64_t next = now + CLAMP(recording->seen_alive / 4, 50 * MILLISECOND, 250 * MILLISECOND);
    return recording->seen_alive < WORTHY_AGE ? MIN(next, recording->process->start_monotonic + WORTHY_AGE) : next;
}

static void observe(struct hs_recording *recording, int64_t now)
{
    if (now < recording->next_sighting)
        return;
    /* An idle process changes little, and one of a build's thousands will not be asked about. */
    bool changed = recording->header.serial + 1 != recording->sighted_serial || recording->seen_alive < 2 * SECOND;
    if (changed && is_worth_a_folder(recording)) {
        hs_process_observe(recording->process);
        recording->sighted_serial = recording->header.serial + 1;
    }
    hs_process_extend_trail(recording->process, &recording->header);
    recording->next_sighting = next_sighting(recording, now);
}

bool hs_recording_look(struct hs_recording *recording, bool known_dead)
{
    int64_t now = hs_now();
    /* In this order, the header of a dead process is its last. */
    bool alive = !known_dead && !recording->dead && hs_ledger_is_alive(recording->process->descriptor);
    struct hs_ledger_header header;
    if (hs_ledger_read_header(recording->process->descriptor, &header, NULL))
        recording->header = header;
    if (recording->header.lost_samples || recording->header.flags & HS_LEDGER_WIDENED_FOR_ROOM)
        hs_output_say_once(recording->output, "a ledger is short of room, or the ledgers' file system is full; "
                                              "profiles are coarser, and say what was lost");
    if (!alive)
        return record_death(recording);

    recording->seen_alive = MAX(now - recording->process->start_monotonic, 1);
    observe(recording, now);
    record_request(recording);
    if (now >= recording->next_retry)
        record_failure(recording);
    record_period(recording, now);
    recording->next_look = MIN(recording->next_sighting, recording->next_periodic);
    /* The event of a file's last close comes before its lock is released. */
    if (now - recording->stirred < SECOND / 2)
        recording->next_look = MIN(recording->next_look, now + MAX(now - recording->stirred, MILLISECOND));
    return false;
}

void hs_recording_stir(struct hs_recording *recording)
{
    if (!recording->dead)
        recording->stirred = recording->next_look = hs_now();
}
