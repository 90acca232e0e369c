#include "exporter/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/launch/child.h"
#include "exporter/launch/preload.h"
#include "exporter/launch/runtime_flags.h"
#include "exporter/launch/supervision.h"

enum { SMALLEST_LEDGER_BYTES = 256 * 1024 };

struct launch {
    const struct hs_launch_options *options;
    struct hs_child child;
    struct hs_link link;
    bool explained; /* why there may be no profile */
};

static bool set_environment(struct launch *launch, GError **error)
{
    const struct hs_launch_options *options = launch->options;
    g_setenv("HEAPSIP_OUT", options->out, true);
    g_setenv("HEAPSIP_LEDGERS", options->ledgers, true);
    g_setenv("HEAPSIP_FAMILY", hs_key_file_name(launch->link.family, "").text, true);
    launch->link.environment = g_environ_unsetenv(g_get_environ(), "LD_PRELOAD");
    options->withhold();
    g_autofree char *path = g_find_program_in_path(options->command[0]);
    const char *obstacle = path ? hs_preload_obstacle(path) : NULL;
    /* The other obstacles leave its children to be profiled. A 32-bit loader would complain in each of them. */
    if (g_strcmp0(obstacle, HS_OTHER_WORD_SIZE) != 0 && !hs_set_preload(error))
        return false;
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

static void supervise(struct launch *launch)
{
    while (!launch->child.ended) {
        hs_supervise(&launch->link, &launch->child, INT64_MAX);
        hs_child_attend(&launch->child);
    }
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
    hs_await_last_profiles(link, &launch->child);
    if (failure)
        return failure;
    if (link->finished && link->ledgers == 0)
        hs_link_look_for_folder(link, launch->child.pid, hs_now() - start);

    if (!link->finished && launch->link.starts_collector)
        hs_say("the last profiles may be missing; `heapsip collect --once --out %s --ledgers %s` writes them",
               options->out, options->ledgers);
    /* A collector that we only joined may be one of several. */
    else if (link->ledgers == 0 && launch->link.starts_collector && !launch->explained)
        explain_lack_of_profile(launch);
    if (!options->quiet)
        hs_summarise(&ending, link);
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
    launch->link.starts_collector = !options->no_collector && !(options->become && would_adopt_collector());
    if (launch->link.starts_collector)
        hs_link_open(&launch->link);
    else if (!options->become)
        hs_link_join(&launch->link);
}

int hs_launch(const struct hs_launch_options *options, GError **error)
{
    struct launch launch = {
        .options = options,
        .link = {.out = options->out, .family = hs_draw_family(), .wants_network = options->wants_network},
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
