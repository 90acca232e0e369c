#include <limits.h>

#include "exporter/launch/launch.h"
#include "exporter/ledger/folder.h"
#include "tools/command.h"
#include "tools/net_options.h"
#include "tools/recording_options.h"

static gboolean become;

static const GOptionEntry run_options[] = {
    {"exec", 0, 0, G_OPTION_ARG_NONE, &become, "Become COMMAND, and so keep this process id", NULL},
    G_OPTION_ENTRY_NULL,
};

static int run(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    g_auto(hs_recording_options) given = {0};
    if (!hs_read_recording_options(&given, false, error))
        return HS_ERROR_USAGE;
    g_autofree char *usual_ledgers = hs_usual_ledger_folder();
    struct hs_launch_options options = {
        .command = arguments,
        .out = given.out,
        .ledgers = given.ledgers ? given.ledgers : usual_ledgers,
        .no_collector = given.settings.no_collector,
        .become = become,
        .quiet = given.quiet,
        .withhold = hs_net_options_withhold_credentials,
    };
    if (!hs_net_options_hand_over(options.no_collector, &options.wants_network, error))
        return HS_ERROR_FAILED;
    return hs_launch(&options, error);
}

static const struct hs_command command = {
    .name = "run",
    .arguments = "-- COMMAND...",
    .summary = "Run a program and record its heap profiles",
    .details = "Each option but --exec has a variable, such as HEAPSIP_SAMPLE_BYTES; the option wins.\n"
               "The exit status is COMMAND's, or 128 plus the number of the signal that killed it.\n"
               "If that was SIGINT or SIGQUIT, run dies by it too, so that a script stops.\n\n"
               "Example:\n  heapsip run --every 10s -- redis-server --port 7000\n  heapsip leaks heapsip-out\n",
    .options = {hs_collecting_options, hs_sampling_options, run_options, hs_net_options},
    .least_arguments = 1,
    .most_arguments = INT_MAX,
    .options_end_at_first_argument = true,
    .run = run,
};
HS_REGISTER_COMMAND(command);
