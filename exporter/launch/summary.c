#include "exporter/launch/summary.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "exporter/analysis/failure.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/analysis/site/stacks.h"
#include "exporter/analysis/top.h"
#include "exporter/analysis/verdict/wording.h"
#include "exporter/base/stack_room.h"
#include "exporter/store/source.h"
#include "exporter/symbols/missing.h"

enum { HOLDERS_SHOWN = 3 };

/* The newest of each kind; any may be NULL. */
struct evidence {
    struct hs_profile *last, *peak, *failure;
};

static struct hs_profile *load_newest(const GArray *files, enum hs_reason reason, enum hs_reason other_reason)
{
    for (guint i = files ? files->len : 0; i-- > 0;) {
        const struct hs_history_file *file = &g_array_index(files, struct hs_history_file, i);
        if (file->reason == reason || file->reason == other_reason)
            return hs_load_stored(file->path, NULL);
    }
    return NULL;
}

static struct evidence load_evidence(const char *folder, bool mappings)
{
    g_autoptr(GArray) files = folder ? hs_history_list(folder, mappings, NULL) : NULL;
    return (struct evidence){load_newest(files, HS_REASON_FINAL, HS_REASON_PERIODIC),
                             load_newest(files, HS_REASON_PEAK, HS_REASON_PEAK),
                             load_newest(files, HS_REASON_FAILURE, HS_REASON_FAILURE)};
}

static void clear_evidence(struct evidence *evidence)
{
    hs_profile_free(evidence->last);
    hs_profile_free(evidence->peak);
    hs_profile_free(evidence->failure);
}

static double live_bytes(const struct hs_profile *profile)
{
    double total = 0;
    for (uint32_t i = 0; profile && i < profile->sample_count; i++)
        total += (double)profile->samples[i].values[profile->default_type];
    return total;
}

static void say_ending(const struct hs_ending *ending, const struct hs_profile *last)
{
    g_autofree char *name = g_path_get_basename(ending->program);
    struct hs_short_text duration = hs_format_seconds((double)ending->duration / 1e9);
    struct hs_end end = ending->status >= 0                                  ? hs_end_of_status(ending->status)
                        : last && hs_profile_reason(last) == HS_REASON_FINAL ? hs_end_of_profile(last)
                                                                             : (struct hs_end){0};
    if (ending->status == HS_RUNS_ON)
        end = (struct hs_end){.kind = HS_END_DETACH};
    g_autofree char *how = hs_describe_end(&end);
    hs_say("%s (%d) %s after %s", name, ending->pid, how, duration.text);

    int64_t limit = last ? hs_profile_fact_number(last, "memory_limit", 0) : 0;
    if (ending->oom_kill || (last && hs_profile_fact_number(last, "oom_kills", 0) > 0))
        hs_say("its cgroup recorded an out-of-memory (OOM) kill%s%s", limit ? "; the limit is " : "",
               limit ? hs_format_bytes((double)limit).text : "");
    else if (end.signal == SIGKILL && last && hs_profile_fact(last, "oom_kills"))
        hs_say("its cgroup recorded no kill for lack of memory");
}

static char *describe_site(const char *function, const char *file, int64_t line)
{
    g_autofree char *name = hs_shorten_name(function), *place = hs_format_place(file, line);
    return *place ? g_strdup_printf("%s (%s)", name, place) : g_steal_pointer(&name);
}

static void say_holders(const struct hs_profile *profile, const char *when)
{
    g_autoptr(hs_top) top = hs_top_new(profile, profile->default_type);
    hs_top_sort_by_site(top);
    if (top->total.value <= 0) {
        hs_say("no sampled memory was live %s", when);
        return;
    }
    hs_say("%s live %s, held most by", hs_format_bytes((double)top->total.value).text, when);
    for (uint32_t i = 0; i < MIN(top->row_count, HOLDERS_SHOWN); i++) {
        const struct hs_top_row *row = &top->rows[i];
        double share = 100.0 * (double)row->as_site.value / (double)top->total.value;
        g_autofree char *site = describe_site(row->function, row->file, row->line);
        if (i == 0 || share >= 5)
            hs_say("  %9s %3.0f%%  %s", hs_format_bytes((double)row->as_site.value).text, share, site);
    }
}

static const char *describe_last(const struct hs_profile *last)
{
    return hs_profile_reason(last) == HS_REASON_FINAL ? "at the end" : "when last seen";
}

/* The end tells most, unless the process had torn its heap down by then. */
static const struct hs_profile *choose_moment(const struct evidence *evidence, const char **when)
{
    double highest = MAX(live_bytes(evidence->peak), live_bytes(evidence->failure));
    if (evidence->last && live_bytes(evidence->last) >= highest / 2) {
        *when = describe_last(evidence->last);
        return evidence->last;
    }
    bool at_failure = evidence->failure && live_bytes(evidence->failure) >= highest / 2;
    *when = at_failure ? "at the failure" : "at the peak";
    return at_failure ? evidence->failure : evidence->peak;
}

static void say_memory(const struct evidence *heaps, const char *folder, bool killed)
{
    const char *when;
    const struct hs_profile *moment = choose_moment(heaps, &when);
    if (moment)
        say_holders(moment, when);
    /* A process that is killed tears nothing down, so its end is a fact of its own. */
    if (killed && moment != heaps->last && live_bytes(heaps->last) > 0)
        say_holders(heaps->last, describe_last(heaps->last));
    /* Mappings may be mere reservations, or the arenas behind a heap. They matter where the heaps leave RSS
     * unexplained. */
    int64_t rss = moment ? hs_profile_fact_number(moment, "rss_anonymous", 0) : 0;
    if (rss < 32 << 20 || (double)rss < 2 * live_bytes(moment))
        return;
    struct evidence mappings = load_evidence(folder, true);
    const struct hs_profile *mapped = choose_moment(&mappings, &when);
    if (live_bytes(mapped) > (double)rss / 2)
        hs_say("RSS was %s, and %s was mapped directly: see `heapsip top --heap mmap`",
               hs_format_bytes((double)rss).text, hs_format_bytes(live_bytes(mapped)).text);
    clear_evidence(&mappings);
}

static void say_failure(const struct hs_profile *profile)
{
    g_autoptr(hs_failure) failure = hs_failure_of_profile(profile);
    if (!failure)
        return;
    g_autofree char *site = describe_site(failure->site, failure->file, failure->line);
    hs_say("an allocation of %s failed%s%s", hs_format_bytes(failure->bytes).text, *site ? ", called from " : "", site);
}

static void say_notes(struct hs_profile *profile, const struct hs_verdict *verdict, const char *out)
{
    uint32_t known = profile->fact_count;
    g_autofree char *command = g_strconcat("heapsip leaks ", out, NULL);
    hs_note_missing_names(profile, command);
    for (uint32_t i = verdict ? known : 0; i < profile->fact_count; i++)
        if (strcmp(profile->facts[i].key, "note") == 0)
            hs_say("note: %s", profile->facts[i].value);
    for (const char *const *note = verdict ? verdict->notes : NULL; note && *note; note++)
        hs_say("note: %s", *note);
}

static const char *from_here(const char *path)
{
    g_autofree char *current = g_get_current_dir(), *prefix = g_strconcat(current, "/", NULL);
    return path + (g_str_has_prefix(path, prefix) ? strlen(prefix) : 0);
}

static void say_whereabouts(const struct hs_link *link, const char *folder)
{
    guint count = g_hash_table_size(link->processes);
    if (count > 1)
        hs_say("%u processes have profiles; the largest has its own in %s", count, from_here(folder));
    else
        hs_say("profiles are in %s", from_here(folder));
}

/* The process that `top` would take, unless that is of an earlier run into the same folder. */
static const char *choose_folder(const struct hs_link *link, const struct hs_verdict *verdict)
{
    const char *folder = verdict ? hs_service_principal(verdict->service)->folder : "", *id = strrchr(folder, '.');
    bool is_ours = id && g_hash_table_contains(link->processes, GSIZE_TO_POINTER(g_ascii_strtoull(id + 1, NULL, 16)));
    return is_ours ? folder : link->largest.folder;
}

struct subject {
    const struct hs_ending *ending;
    const struct hs_link *link;
};

static gpointer summarise(gpointer subject)
{
    const struct hs_ending *ending = ((struct subject *)subject)->ending;
    const struct hs_link *link = ((struct subject *)subject)->link;
    /* How it ended comes first, since there may be no room to judge the service. */
    g_autoptr(GArray) files = link->largest.folder ? hs_history_list(link->largest.folder, false, NULL) : NULL;
    struct hs_profile *last = load_newest(files, HS_REASON_FINAL, HS_REASON_PERIODIC);
    say_ending(ending, last);
    hs_profile_free(last);
    g_autoptr(hs_verdict) verdict =
        link->largest.folder ? hs_verdict_of_folder(link->out, NULL, NULL, true, NULL) : NULL;
    const char *folder = choose_folder(link, verdict);
    struct evidence evidence = load_evidence(folder, false);
    if (link->living)
        hs_say("%u of its descendants still run, and are still profiled", link->living);
    if (folder) {
        say_whereabouts(link, folder);
        say_memory(&evidence, folder, ending->status >= 0 && WIFSIGNALED(ending->status));
        if (evidence.failure)
            say_failure(evidence.failure);
        if (evidence.last)
            say_notes(evidence.last, verdict, from_here(link->out));
        g_auto(GStrv) lines = verdict ? hs_verdict_summary(verdict) : NULL;
        for (char **line = lines; line && *line; line++)
            hs_say("%s", *line);
    }
    clear_evidence(&evidence);
    return NULL;
}

void hs_print_summary(const struct hs_ending *ending, const struct hs_link *link)
{
    hs_call_with_stack_room(summarise, &(struct subject){ending, link});
}
