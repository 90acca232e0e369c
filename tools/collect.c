#include "exporter/collector/collector.h"
#include "exporter/collector/dispatcher.h"
#include "exporter/collector/inquiry.h"
#include "exporter/collector/systemd.h"
#include "exporter/ledger/folder.h"
#include "tools/command.h"
#include "tools/net_options.h"
#include "tools/recording_options.h"

static gboolean once, stay, systemd, detached, for_run, for_family;
static char *unit, **candidates;

static const GOptionEntry collect_options[] = {
    {"once", 0, 0, G_OPTION_ARG_NONE, &once, "Write the profiles of dead processes, and end without waiting", NULL},
    {"stay", 0, 0, G_OPTION_ARG_NONE, &stay, "Wait for new processes until SIGTERM", NULL},
    {"systemd", 0, 0, G_OPTION_ARG_NONE, &systemd, "Serve systemd's services, each in a folder below --out", NULL},
    /* For the library, `run`, --systemd and --holders. */
    {"inquire", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME_ARRAY, &candidates, NULL, NULL},
    {"for-unit", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &unit, NULL, NULL},
    {"detached", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &detached, NULL, NULL},
    {"for-run", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &for_run, NULL, NULL},
    {"for-family", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &for_family, NULL, NULL},
    G_OPTION_ENTRY_NULL,
};

static enum hs_collector_life chosen_life(void)
{
    if (detached)
        return HS_COLLECT_DETACHED;
    if (unit)
        return HS_COLLECT_UNIT;
    if (once)
        return HS_COLLECT_ONCE;
    return stay ? HS_COLLECT_STAY : HS_COLLECT_USUAL;
}

/* Each unit's collector inherits our options, as variables that the unit's own override. */
static int dispatch(const struct hs_recording_options *given, GError **error)
{
    return hs_dispatch(given->ledgers ? given->ledgers : HS_GUEST_FOLDER, given->out, error) ? 0 : HS_ERROR_FAILED;
}

static void import_unit_variables(void)
{
    g_autoptr(GError) error = NULL;
    if (!hs_unit_import_variables(unit, &error))
        hs_say("the settings of %s.service are unknown, so it gets the defaults: %s", unit, error->message);
}

static int collect(int count G_GNUC_UNUSED, char **arguments G_GNUC_UNUSED, GError **error)
{
    g_auto(hs_recording_options) given = {0};
    if (once + stay + systemd > 1)
        return hs_fail_usage(error, "--once, --stay and --systemd exclude each other");
    if (unit)
        import_unit_variables();
    /* A host has told the user of its bad values. */
    if (!hs_read_recording_options(&given, detached || unit || candidates, error))
        return HS_ERROR_USAGE;
    if (candidates)
        return (int)hs_inquire(given.out, candidates, error);
    hs_net_options_export();
    if (systemd)
        return dispatch(&given, error);
    /* The family is a secret, so it is not on the command line. */
    const char *secret = for_run ? g_getenv("HEAPSIP_FAMILY") : NULL;
    uint64_t family = secret ? g_ascii_strtoull(secret, NULL, 16) : 0;
    struct hs_collector_options options = {
        .out = given.out,
        .ledgers = given.ledgers,
        .life = chosen_life(),
        .client_family = family,
        .only_family = for_family ? family : 0,
        .default_keep_bytes = given.settings.keep_bytes,
        /* A detached collector has the variables of its first host, which do not bind the others. */
        .every = given.every_given && !detached ? given.settings.every : 0,
        /* A unit's processes have no say in how much of the disk it takes. */
        .keep_bytes = unit || (given.keep_given && !detached) ? given.settings.keep_bytes : 0,
        .longest_pause = given.settings.holders && !detached ? given.settings.longest_pause : 0,
        .quiet = given.quiet || unit,
    };
    return hs_collect(&options, error) ? 0 : HS_ERROR_FAILED;
}

static const struct hs_command command = {
    .name = "collect",
    .arguments = "",
    .summary = "Be the collector: as a sidecar, for systemd, or to recover what a dead one left",
    .details = "It writes the final profiles of processes that have died, serves those that live, and ends after the\n"
               "last. If it finds none, it waits for the first. --every and --keep override each process's own.\n\n"
               "Example:\n  heapsip collect --once --out heapsip-out\n"
               "  heapsip collect --stay --ledgers /shared/ledgers --out /profiles\n",
    .options = {hs_collecting_options, collect_options, hs_net_options},
    .run = collect,
};
HS_REGISTER_COMMAND(command);
