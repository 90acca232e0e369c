#include "exporter/launch/attach/watch.h"

#include <errno.h>
#include <sys/stat.h>

#include "exporter/collector/recording.h"
#include "exporter/launch/attach/relatives.h"
#include "exporter/launch/supervision.h"
#include "exporter/ledger/inspect.h"
#include "exporter/proc/status.h"

struct watch {
    const struct hs_attach_options *options;
    struct hs_symbols *symbols;
    struct hs_output *output; /* NULL if its own collector writes to our folder */
    GPtrArray *recordings;
    GHashTable *taken;              /* the ids of their processes */
    const struct hs_process *named; /* NULL while it is a fork child that has no ledger yet */
    struct hs_link link;
};

static void note_folder(struct watch *watch, const struct hs_process *process)
{
    struct hs_ledger_header header = {0};
    hs_ledger_read_header(process->descriptor, &header, NULL);
    g_autofree char *folder = g_build_filename(watch->options->out, process->folder_name, NULL);
    hs_link_note_folder(&watch->link, process->id, header.marks[HS_MARK_PEAK].value, folder);
}

static void ignore_write(void *context G_GNUC_UNUSED, const struct hs_recording *recording G_GNUC_UNUSED,
                         const char *path G_GNUC_UNUSED)
{
}

static void free_recording(gpointer recording)
{
    hs_process_release(((struct hs_recording *)recording)->process);
    g_aligned_free(recording);
}

static void add(struct watch *watch, pid_t pid)
{
    struct hs_process *process =
        g_hash_table_contains(watch->taken, GINT_TO_POINTER(pid)) ? NULL : hs_process_of(pid, watch->symbols);
    if (!process)
        return;
    g_hash_table_add(watch->taken, GINT_TO_POINTER(pid));
    if (pid == watch->options->pid)
        watch->named = process;
    const struct hs_settings *settings = &watch->options->settings;
    struct hs_recording *recording = g_aligned_alloc0(1, sizeof *recording, _Alignof(struct hs_recording));
    *recording = (struct hs_recording){.process = process,
                                       .output = watch->output,
                                       .listener = ignore_write,
                                       .every = (int64_t)settings->every,
                                       .keep_bytes = settings->keep_bytes};
    g_ptr_array_add(watch->recordings, recording);
}

static void add_newcomers(struct watch *watch, bool is_first)
{
    add(watch, watch->options->pid);
    g_autoptr(GArray) descendants = watch->options->children ? hs_descendants(watch->options->pid) : NULL;
    for (guint i = 0; descendants && i < descendants->len; i++) {
        pid_t pid = g_array_index(descendants, pid_t, i);
        g_autoptr(hs_process) mapped = is_first ? hs_process_mapped_by(pid, NULL) : NULL;
        if (is_first && !mapped && hs_living_task(pid))
            hs_say("a descendant is left out: process %d does not run under heapsip; attach to it by itself", pid);
        add(watch, pid);
    }
}

static bool runs_on(const struct watch *watch)
{
    return watch->named ? hs_ledger_is_alive(watch->named->descriptor) : hs_living_task(watch->options->pid) != 0;
}

static void record(struct watch *watch, const struct hs_child *signals)
{
    enum { LOOKS_A_SECOND = 10 };
    int64_t end = watch->options->duration ? hs_now() + watch->options->duration : INT64_MAX;
    for (unsigned look = 0;
         look == 0 || (runs_on(watch) && hs_now() < end && hs_child_take_plea(signals) == HS_PLEA_NONE); look++) {
        int64_t next = MIN(end, hs_now() + (int64_t)HS_SECOND / LOOKS_A_SECOND);
        if (look % LOOKS_A_SECOND == 0)
            add_newcomers(watch, look == 0);
        for (guint i = 0; watch->output && i < watch->recordings->len; i++) {
            struct hs_recording *recording = watch->recordings->pdata[i];
            if (!recording->dead && recording->next_look <= hs_now())
                hs_recording_look(recording, false);
        }
        hs_supervise(&watch->link, signals, next);
    }
    add_newcomers(watch, false);
}

static void write_last_profiles(struct watch *watch)
{
    for (guint i = 0; i < watch->recordings->len; i++) {
        struct hs_recording *recording = watch->recordings->pdata[i];
        if (watch->output && !recording->dead && hs_ledger_is_alive(recording->process->descriptor))
            recording->process->end = (struct hs_end){.kind = HS_END_DETACH};
        if (watch->output)
            hs_recording_look(recording, true);
        else
            g_free(hs_request_profile(recording->process->pid, NULL, NULL));
        note_folder(watch, recording->process);
    }
}

static bool watch_process(struct watch *watch, const struct hs_process *process, const struct hs_child *signals,
                          GError **error)
{
    const struct hs_attach_options *options = watch->options;
    g_autoptr(hs_ledger_copy) names = hs_ledger_read_names(process->descriptor, NULL);
    if (!names)
        return hs_fail_access(error, options->pid, ESRCH);
    if (!options->quiet || options->stay)
        hs_say("%s (%d) was started under heapsip, and records into %s with its own sampling options%s", process->name,
               options->pid, hs_ledger_text(names, names->header.out), options->stay ? "" : "; reading along");
    if (options->wants_network)
        hs_say("listening and pushing are left to its own collector");
    if (options->stay)
        return true;
    if (names->header.out_key != hs_out_key(options->out) || !hs_ledger_is_claimed(process->descriptor))
        watch->output = hs_output_new(options->out, options->settings.keep_bytes);
    int64_t began = hs_now();
    record(watch, signals);
    struct hs_ending ending = {.program = process->name,
                               .pid = options->pid,
                               .status = runs_on(watch) ? HS_RUNS_ON : HS_STATUS_UNKNOWN,
                               .duration = hs_now() - began};
    write_last_profiles(watch);
    if (!watch->named)
        hs_say("process %d has no profile, since none of its allocations was sampled since it was forked",
               options->pid);
    if (!options->quiet)
        hs_summarise(&ending, &watch->link);
    return true;
}

bool hs_watch_preloaded(const struct hs_attach_options *options, const struct hs_process *mapped,
                        const struct hs_child *signals, GError **error)
{
    struct watch watch = {.options = options,
                          .symbols = hs_symbols_new(),
                          .recordings = g_ptr_array_new_with_free_func(free_recording),
                          .taken = g_hash_table_new(NULL, NULL),
                          .link.out = options->out};
    umask(0077);
    hs_link_init(&watch.link);
    bool is_done = watch_process(&watch, mapped, signals, error);
    hs_link_clear(&watch.link);
    g_ptr_array_unref(watch.recordings);
    g_hash_table_unref(watch.taken);
    g_clear_pointer(&watch.output, hs_output_free);
    hs_symbols_free(watch.symbols);
    return is_done;
}
