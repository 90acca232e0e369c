#include "exporter/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/launch/child.h"
#include "exporter/launch/preload.h"
#include "exporter/launch/runtime_flags.h"
#include "exporter/launch/summary.h"
#include "exporter/proc/confined.h"

#define SECOND ((int64_t)HS_SECOND)
/* For the last profiles in all, for any sign of life from the collector meanwhile, and then for their push. */
#define FINISH_PATIENCE (120 * SECOND)
#define SILENCE_PATIENCE (20 * SECOND)
#define PUSH_PATIENCE (15 * SECOND)
/* After a signal that asks us to end. It may be one that a service manager sent to COMMAND and to us at once. */
#define LAST_PATIENCE (2 * SECOND)

enum { FINISH_TRIES = 10, SMALLEST_LEDGER_BYTES = 256 * 1024 };

struct launch {
    const struct hs_launch_options *options;
    struct hs_child child;
    struct hs_link link;
    bool starts_collector;
    bool explained; /* why there may be no profile */
};

static uint64_t draw_family(void)
{
    uint64_t family = 0;
    if (getrandom(&family, sizeof family, GRND_NONBLOCK) < 0)
        family = (uint64_t)g_random_int() << 32 | g_random_int();
    return family | 1;
}

static bool set_environment(struct launch *launch, GError **error)
{
    const struct hs_launch_options *options = launch->options;
    g_setenv("HEAPSIP_OUT", options->out, true);
    g_setenv("HEAPSIP_LEDGERS", options->ledgers, true);
    g_setenv("HEAPSIP_FAMILY", hs_key_file_name(launch->link.family, "").text, true);
    launch->link.environment = g_environ_unsetenv(g_get_environ(), "LD_PRELOAD");
    options->withhold();
    if (!hs_set_preload(error))
        return false;
    g_autofree char *path = g_find_program_in_path(options->command[0]);
    const char *obstacle = path ? hs_preload_obstacle(path) : NULL;
    if (obstacle)
        hs_say("%s %s, so heapsip cannot be preloaded into it; it runs unprofiled", options->command[0], obstacle);
    launch->explained |= obstacle != NULL;
    if (path)
        hs_set_runtime_flags(path, options->command);
    return true;
}

/* Under `run`, a host that cannot make its ledger keeps quiet, or each process of a tree would say so. */
static const char *ledger_obstacle(const struct hs_ledger_folder *folder)
{
    struct statvfs room;
    if (faccessat(folder->descriptor, ".", W_OK, AT_EACCESS) != 0)
        return g_strerror(errno);
    if (fstatvfs(folder->descriptor, &room) == 0 && room.f_blocks &&
        room.f_bavail * room.f_frsize < SMALLEST_LEDGER_BYTES)
        return g_strerror(ENOSPC);
    return NULL;
}

static void explain_lack_of_profile(const struct launch *launch)
{
    const struct hs_link *link = &launch->link;
    const char *program = launch->options->command[0], *obstacle = ledger_obstacle(link->folder);
    struct rlimit file_size = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &file_size);
    if (obstacle)
        hs_say("%s was not profiled, for lack of a ledger: %s: %s", program, link->folder->path, obstacle);
    else if (file_size.rlim_cur != RLIM_INFINITY)
        hs_say("%s was not profiled: its limit on file size (ulimit -f) may leave no room for a ledger", program);
    else
        hs_say("%s was not profiled: it ended before the library started, or could not load it or make a ledger in %s",
               program, link->folder->path);
}

/* Returns within a second. Gives false if the deadline has passed. */
static bool wait_for_event(const struct launch *launch, int64_t deadline)
{
    struct pollfd waits[] = {{.fd = launch->child.signals, .events = POLLIN},
                             {.fd = launch->link.socket, .events = POLLIN}};
    int64_t left = deadline - hs_now();
    poll(waits, G_N_ELEMENTS(waits), (int)(CLAMP(left, 0, SECOND) / 1000000 + 1));
    return left > 0;
}

static void supervise(struct launch *launch)
{
    struct hs_link *link = &launch->link;
    while (!launch->child.ended) {
        bool restarts = link->socket < 0 && launch->starts_collector;
        wait_for_event(launch, restarts ? link->retry_at : INT64_MAX);
        hs_child_attend(&launch->child);
        if (link->socket >= 0)
            hs_link_attend(link);
        else if (restarts && hs_now() >= link->retry_at)
            hs_link_open(link);
    }
}

/* False if we ran out of patience, or the user did. */
static bool await_hang_up(struct launch *launch, int64_t *deadline)
{
    struct hs_link *link = &launch->link;
    while (link->socket >= 0) {
        if (!wait_for_event(launch, MIN(*deadline, link->heard_at + SILENCE_PATIENCE)))
            return false;
        enum hs_plea plea = hs_child_take_plea(&launch->child);
        if (plea == HS_PLEA_CTRL_C)
            return false;
        if (plea == HS_PLEA_END)
            *deadline = MIN(*deadline, hs_now() + LAST_PATIENCE);
        hs_link_attend(link);
        if (link->finished)
            *deadline = MIN(*deadline, hs_now() + PUSH_PATIENCE);
    }
    return true;
}

static void await_last_profiles(struct launch *launch)
{
    struct hs_link *link = &launch->link;
    int64_t deadline = hs_now() + FINISH_PATIENCE;
    hs_child_take_plea(&launch->child); /* those were meant for COMMAND */
    link->needed_room = 0;              /* and its memory is free */
    for (int try = 0; try < FINISH_TRIES && !link->finished; try++) {
        if (link->socket < 0 && launch->starts_collector)
            hs_link_open(link);
        else if (link->socket < 0 && link->folder)
            hs_link_join(link); /* a sidecar may have come, or been restarted, since we started */
        if (link->socket < 0)
            break;
        /* As PID 1 ends, the kernel kills the rest of the tree, and with it any collector that we started. */
        hs_link_finish(link, launch->child.pid, launch->child.status, getpid() == 1 && launch->starts_collector);
        if (!await_hang_up(launch, &deadline))
            break;
    }
}

struct summary {
    const struct hs_ending *ending;
    const struct hs_link *link;
};

static GBytes *print_summary(void *context, GError **error G_GNUC_UNUSED)
{
    const struct summary *summary = context;
    hs_print_summary(summary->ending, summary->link);
    return g_bytes_new(NULL, 0);
}

/* A history can be large, and COMMAND's descendants or neighbours may live on in our cgroup. */
static void summarise(const struct hs_ending *ending, const struct hs_link *link)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) done = hs_call_confined(print_summary, &(struct summary){ending, link}, &error);
    if (!done)
        hs_say("the summary is not complete: %s; `heapsip leaks %s` gives the verdict", error->message, link->out);
}

static int run_child(struct launch *launch)
{
    const struct hs_launch_options *options = launch->options;
    struct hs_link *link = &launch->link;
    uint64_t earlier_kills = hs_cgroup_oom_kills(&link->cgroup);
    int64_t start = hs_now();

    int failure = hs_child_start(&launch->child, options->command);
    if (!failure)
        supervise(launch);
    g_autofree char *program = g_strdup(options->command[0]); /* for a confined child */
    struct hs_ending ending = {program, launch->child.pid, launch->child.status, hs_now() - start,
                               hs_cgroup_oom_kills(&link->cgroup) > earlier_kills};
    await_last_profiles(launch);
    if (failure)
        return failure;
    if (link->finished && link->ledgers == 0)
        hs_link_look_for_folder(link, launch->child.pid, hs_now() - start);

    if (!link->finished && launch->starts_collector)
        hs_say("the last profiles may be missing; `heapsip collect --once --out %s --ledgers %s` writes them",
               options->out, options->ledgers);
    /* A collector that we only joined may be one of several. */
    else if (link->ledgers == 0 && launch->starts_collector && !launch->explained)
        explain_lack_of_profile(launch);
    if (!options->quiet)
        summarise(&ending, link);
    return hs_child_share_fate(&launch->child);
}

/* COMMAND would inherit the collector as a child. The library tells the user what to do instead. */
static bool would_adopt_collector(void)
{
    int subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
    return getpid() == 1 || subreaper;
}

static void reach_collector(struct launch *launch)
{
    const struct hs_launch_options *options = launch->options;
    const char *obstacle = ledger_obstacle(launch->link.folder);
    if (obstacle)
        hs_say("%s: %s; processes run unprofiled while there is no room for their ledgers", options->ledgers, obstacle);
    launch->explained |= obstacle != NULL;
    launch->starts_collector = !options->no_collector && !(options->become && would_adopt_collector());
    if (launch->starts_collector)
        hs_link_open(&launch->link);
    else if (!options->become)
        hs_link_join(&launch->link);
}

int hs_launch(const struct hs_launch_options *options, GError **error)
{
    struct launch launch = {
        .options = options,
        .link = {.out = options->out, .family = draw_family(), .wants_network = options->wants_network},
    };
    hs_child_prepare(&launch.child);
    hs_link_init(&launch.link);
    g_autoptr(GError) cause = NULL;
    g_autoptr(hs_ledger_folder) folder = hs_ledger_folder_open(options->ledgers, HS_FOLDER_CREATE, &cause);
    launch.link.folder = folder;

    int status = HS_ERROR_FAILED;
    if (!folder) {
        hs_say("%s; %s runs unprofiled, for lack of a folder for ledgers", cause->message, options->command[0]);
        options->withhold();
    } else if (set_environment(&launch, error)) {
        reach_collector(&launch);
    }
    if (!*error)
        status = options->become ? hs_child_become(&launch.child, options->command) : run_child(&launch);
    g_strfreev(launch.link.environment);
    hs_link_clear(&launch.link);
    return status;
}
