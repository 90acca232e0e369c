#include "exporter/launch/attach/attach.h"
#include "exporter/ledger/folder.h"
#include "tools/command.h"
#include "tools/net_options.h"
#include "tools/recording_options.h"

/* A verdict needs some twenty profiles, whatever the length of the visit. */
#define PROFILES_A_VISIT 60
#define SHORTEST_PERIOD (HS_SECOND / 10)
#define OPEN_ENDED_PERIOD "5s"

static char *duration;
static gboolean stay, children;

static const GOptionEntry attach_options[] = {
    {"for", 0, 0, G_OPTION_ARG_FILENAME, &duration, "Detach after this long (default: at Ctrl-C)", "TIME"},
    {"stay", 0, 0, G_OPTION_ARG_NONE, &stay, "Return at once, and leave it recording until `heapsip detach`", NULL},
    {"children", 0, 0, G_OPTION_ARG_NONE, &children, "Also take the descendants that it already has", NULL},
    G_OPTION_ENTRY_NULL,
};

static void choose_period(struct hs_attach_options *options)
{
    uint64_t period = CLAMP((uint64_t)options->duration / PROFILES_A_VISIT, SHORTEST_PERIOD, options->settings.every);
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT "ms", period / 1000000);
    g_setenv("HEAPSIP_EVERY", options->duration ? text : OPEN_ENDED_PERIOD, true);
    hs_parse_time(g_getenv("HEAPSIP_EVERY"), &options->settings.every);
}

static int attach(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    g_auto(hs_recording_options) given = {0};
    struct hs_attach_options options = {.stay = stay, .children = children};
    uint64_t nanoseconds = 0;
    if (!hs_read_pid(arguments[0], &options.pid, error) || !hs_read_recording_options(&given, false, error))
        return HS_ERROR_USAGE;
    if (duration && (!hs_parse_time(duration, &nanoseconds) || nanoseconds == 0 || nanoseconds > INT64_MAX / 2))
        return hs_fail_usage(error, "--for: `%s` is not a time such as 10m", duration);
    if (duration && stay)
        return hs_fail_usage(error, "--for and --stay exclude each other");
    g_autofree char *usual_ledgers = hs_usual_ledger_folder();
    options.out = given.out;
    options.ledgers = given.ledgers ? given.ledgers : usual_ledgers;
    options.settings = given.settings;
    options.duration = (int64_t)nanoseconds;
    options.quiet = given.quiet;
    if (!given.every_given && !stay)
        choose_period(&options);
    return !hs_net_options_hand_over(given.settings.no_collector, &options.wants_network, error) ||
           !hs_attach(&options, error);
}

static const struct hs_command command = {
    .name = "attach",
    .arguments = "PID",
    .summary = "Record the heap profiles of a process that already runs",
    .details = "It ends after TIME, at Ctrl-C or with the process, and then detaches and gives the verdict.\n"
               "Profiles cover what is allocated from now on, also in new forks.\n"
               "Without --every, one is taken each 60th of TIME, or each 5s until Ctrl-C.\n\n"
               "Example:\n  sudo heapsip attach 4242 --for 10m\n  sudo heapsip attach 4242 --children --stay\n",
    .options = {attach_options, hs_collecting_options, hs_sampling_options, hs_net_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = attach,
};
HS_REGISTER_COMMAND(command);
