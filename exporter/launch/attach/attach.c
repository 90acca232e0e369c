#include "exporter/launch/attach/attach.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "exporter/collector/inquirer.h"
#include "exporter/launch/attach/keeper.h"
#include "exporter/launch/attach/place.h"
#include "exporter/launch/attach/relatives.h"
#include "exporter/launch/attach/watch.h"
#include "exporter/launch/supervision.h"
#include "exporter/ledger/inspect.h"
#include "exporter/proc/status.h"

#define SECOND ((int64_t)HS_SECOND)
#define LOOK_PERIOD (SECOND / 10)
#define COLLECTOR_PATIENCE (20 * SECOND)

/* Each round takes the forks of those that the last one took. */
enum { MOST_ROUNDS = 100 };
enum { FEW_DESCRIPTORS = 1024 };

struct session {
    const struct hs_attach_options *options;
    struct hs_child signals;
    struct hs_link link;
    struct hs_ledger_place place;
    char **variables;           /* for the library */
    struct hs_process *process; /* NULL if it ended at once */
    int64_t began;
    pid_t guard;
};

/* Only those that the library reads: the others may hold credentials. */
static char **list_variables(const struct session *session)
{
    static const char *const names[] = {"HEAPSIP_OUT",           "HEAPSIP_FAMILY",       "HEAPSIP_EVERY",
                                        "HEAPSIP_KEEP",          "HEAPSIP_BUDGET",       "HEAPSIP_SAMPLE_BYTES",
                                        "HEAPSIP_SMALL_OBJECTS", "HEAPSIP_COLLECTOR",    "HEAPSIP_HOLDERS",
                                        "HEAPSIP_SEED",          "HEAPSIP_LONGEST_PAUSE"};
    char **variables = g_environ_setenv(NULL, "HEAPSIP_LEDGERS", session->place.path, true);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_getenv(names[i]))
            variables = g_environ_setenv(variables, names[i], g_getenv(names[i]), true);
    return variables;
}

static void reach_collector(struct session *session)
{
    struct hs_link *link = &session->link;
    g_setenv("HEAPSIP_OUT", link->out, true);
    g_setenv("HEAPSIP_FAMILY", hs_key_file_name(link->family, "").text, true);
    link->environment = g_environ_unsetenv(g_get_environ(), "LD_PRELOAD");
    link->folder = session->place.folder;
    if (link->starts_collector)
        hs_link_open(link);
    else
        hs_link_join(link);
}

static bool is_ours(const struct session *session, pid_t pid)
{
    g_autoptr(hs_process) process = hs_process_of(pid, NULL);
    return process && process->family == session->link.family;
}

/* One that ends meanwhile is no loss. Gives the number that were taken. */
static unsigned take_descendants(struct session *session)
{
    g_autoptr(GHashTable) tried = g_hash_table_new(NULL, NULL);
    unsigned taken = 0;
    for (unsigned round = 0, before = UINT_MAX; round < MOST_ROUNDS && taken != before; round++) {
        g_autoptr(GArray) descendants = hs_descendants(session->options->pid);
        before = taken;
        for (guint i = 0; i < descendants->len; i++) {
            pid_t pid = g_array_index(descendants, pid_t, i);
            g_autoptr(GError) error = NULL;
            if (pid == session->link.collector || !g_hash_table_add(tried, GINT_TO_POINTER(pid)) ||
                is_ours(session, pid))
                continue;
            if (hs_start_recording(pid, session->variables, &error))
                taken++;
            else if (hs_living_task(pid))
                hs_say("a descendant is left out: %s", error->message);
        }
    }
    return taken;
}

static bool is_recorded(const struct session *session)
{
    return session->process && hs_ledger_is_alive(session->process->descriptor);
}

static void announce(const struct session *session, unsigned descendants)
{
    const struct hs_attach_options *options = session->options;
    g_autoptr(GArray) left_out = options->children ? NULL : hs_descendants(options->pid);
    g_autofree char *others =
        descendants ? g_strdup_printf(" and %u descendant%s", descendants, descendants > 1 ? "s" : "") : g_strdup("");
    g_autofree char *until = options->stay ? g_strdup_printf("until `heapsip detach %d`", options->pid)
                             : options->duration
                                 ? g_strconcat("for ", hs_format_seconds((double)options->duration / 1e9).text, NULL)
                                 : g_strdup("until Ctrl-C");
    hs_say("attached to %s (%d)%s; recording %s", session->process ? session->process->name : "process", options->pid,
           others, until);
    for (guint i = 0; left_out && i < left_out->len; i++) {
        if (hs_living_task(g_array_index(left_out, pid_t, i)) && !is_ours(session, g_array_index(left_out, pid_t, i))) {
            hs_say("the children that it already has are not recorded; --children takes them too");
            break;
        }
    }
}

/* The collector must not need us any more, to trust the ledger or to find its folder. */
static bool hand_over(struct session *session, GError **error)
{
    int64_t deadline = hs_now() + COLLECTOR_PATIENCE;
    while (session->link.starts_collector && is_recorded(session) &&
           !hs_ledger_is_claimed(session->process->descriptor)) {
        if (hs_now() > deadline)
            return hs_fail(error, "process %d: no collector has taken its ledger", session->options->pid);
        hs_supervise(&session->link, &session->signals, hs_now() + LOOK_PERIOD / 20);
        hs_child_take_plea(&session->signals);
    }
    return true;
}

static void record(struct session *session)
{
    int64_t end = session->options->duration ? session->began + session->options->duration : INT64_MAX;
    while (is_recorded(session) && hs_now() < end && hs_child_take_plea(&session->signals) == HS_PLEA_NONE)
        hs_supervise(&session->link, &session->signals, MIN(end, hs_now() + LOOK_PERIOD));
}

static void stop_member(const struct session *session, pid_t pid, GHashTable *failed)
{
    g_autoptr(GError) error = NULL;
    if (!hs_stop_recording(pid, session->link.family, &error) && is_ours(session, pid)) {
        hs_say("%s; `heapsip detach %d` tries again", error->message, pid);
        g_hash_table_add(failed, GINT_TO_POINTER(pid));
    }
}

/* Says each failure, and gives false if there was one. A fork child holds its parent's ledger alive until it has its
 * own, so none is missed. */
static bool stop_family(const struct session *session)
{
    g_autoptr(GHashTable) failed = g_hash_table_new(NULL, NULL);
    if (is_recorded(session))
        stop_member(session, session->options->pid, failed);
    for (unsigned round = 0, left = 1; left && round < MOST_ROUNDS; round++) {
        g_usleep(round * round * 20UL);
        g_autoptr(GArray) members = hs_family_members(session->place.folder, session->link.family);
        left = 0;
        for (guint i = 0; i < members->len; i++) {
            pid_t pid = g_array_index(members, pid_t, i);
            if (g_hash_table_contains(failed, GINT_TO_POINTER(pid)))
                continue;
            left++;
            if (is_ours(session, pid))
                stop_member(session, pid, failed);
        }
    }
    return g_hash_table_size(failed) == 0;
}

/* Should we be killed, a child of ours detaches in our place: a visit of ten minutes must not last for ever. Keepers
 * inherit our end of its pipe, so it waits for them too. Gives that end, or -1. */
static int post_guard(struct session *session)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    if ((session->guard = fork()) != 0) {
        close(ends[0]);
        return ends[1];
    }
    setsid();
    close(ends[1]);
    int nothing = open("/dev/null", O_RDWR);
    for (int descriptor = 0; descriptor < FEW_DESCRIPTORS; descriptor++)
        if (descriptor != nothing && fcntl(descriptor, F_GETFD) == 0) /* those that our caller gave us */
            dup2(nothing, descriptor);
    if (read(ends[0], &(char){0}, 1) == 0) {
        stop_family(session);
        hs_ledger_place_clear(&session->place);
    }
    _exit(0);
}

static void dismiss_guard(const struct session *session, int pipe)
{
    if (session->guard > 0 && write(pipe, "", 1) == 1)
        waitpid(session->guard, NULL, 0);
    close(pipe);
}

/* The last profiles may be the ones that confirm a leak, and the samples go with the ledger. */
static void seek_owners(const struct session *session)
{
    g_autoptr(GArray) members = hs_family_members(session->place.folder, session->link.family);
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct hs_candidate));
    for (guint i = 0; i < members->len; i++) {
        g_autoptr(hs_process) process = hs_process_of(g_array_index(members, pid_t, i), NULL);
        if (!process)
            continue;
        struct hs_candidate candidate = {g_array_index(members, pid_t, i), session->options->settings.longest_pause,
                                         process->id};
        g_array_append_val(candidates, candidate);
    }
    hs_inquire_now(session->options->out, candidates);
}

static bool finish(struct session *session, GError **error)
{
    const struct hs_attach_options *options = session->options;
    struct hs_link *link = &session->link;
    g_autofree char *name = g_strdup(session->process ? session->process->name : "process");
    struct hs_ending ending = {.program = name,
                               .pid = options->pid,
                               .status = is_recorded(session) ? HS_RUNS_ON : HS_STATUS_UNKNOWN,
                               .duration = hs_now() - session->began};
    if (options->settings.holders)
        seek_owners(session);
    bool is_stopped = stop_family(session);
    hs_await_last_profiles(link, &session->signals);
    if (!link->finished && link->starts_collector)
        hs_say("the last profiles may be missing; `heapsip collect --once --out %s --ledgers %s` writes them",
               options->out, session->place.path);
    if (!options->quiet)
        hs_summarise(&ending, link);
    return is_stopped || hs_fail(error, "not every process could be detached from");
}

static bool attach_and_record(struct session *session, GError **error)
{
    const struct hs_attach_options *options = session->options;
    reach_collector(session);
    session->variables = list_variables(session);
    if (!hs_start_recording(options->pid, session->variables, error)) {
        stop_family(session);
        hs_await_last_profiles(&session->link, &session->signals);
        return false;
    }
    if ((session->process = hs_process_of(options->pid, NULL)) && session->process->family != session->link.family)
        g_clear_pointer(&session->process, hs_process_release);
    unsigned descendants = options->children ? take_descendants(session) : 0;
    session->began = hs_now();
    if (options->stay && !hand_over(session, error)) {
        stop_family(session);
        return false;
    }
    if (!options->quiet)
        announce(session, descendants);
    if (options->stay)
        return true;
    record(session);
    return finish(session, error);
}

bool hs_attach(const struct hs_attach_options *options, GError **error)
{
    struct session session = {
        .options = options,
        .place.parent = -1,
        .link = {.out = options->out,
                 .family = hs_draw_family(),
                 .starts_collector = !options->settings.no_collector,
                 .wants_network = options->wants_network},
    };
    if (options->pid == getpid())
        return hs_fail_usage(error, "process %d is this command", options->pid);
    hs_child_prepare(&session.signals);
    session.signals.pid = options->pid;
    session.signals.status = HS_STATUS_UNKNOWN;
    g_autoptr(hs_process) earlier = hs_process_mapped_by(options->pid, NULL);
    if (earlier && !earlier->attached)
        return hs_watch_preloaded(options, earlier, &session.signals, error);
    if (!hs_check_process(options->pid, error))
        return false;
    if (earlier && !options->quiet)
        hs_say("process %d is attached to already; that recording ends, and a new one begins", options->pid);
    g_clear_pointer(&earlier, hs_process_release);
    hs_link_init(&session.link);
    bool is_done = hs_ledger_place_open(&session.place, options->pid, options->ledgers, error);
    if (is_done) {
        int guard = post_guard(&session);
        is_done = attach_and_record(&session, error);
        dismiss_guard(&session, guard);
    }
    session.place.is_kept = is_done && options->stay;
    g_clear_pointer(&session.process, hs_process_release);
    g_strfreev(session.variables);
    g_strfreev(session.link.environment);
    hs_link_clear(&session.link);
    hs_ledger_place_clear(&session.place);
    return is_done;
}
