#include <stdio.h>

#include "exporter/base/text.h"
#include "exporter/push/backfill.h"
#include "profiler/ledger/settings.h"
#include "tools/command.h"
#include "tools/net_options.h"
#include "tools/reading.h"

static char *max_age;
static gboolean as_now;

static const GOptionEntry options[] = {
    {"max-age", 0, 0, G_OPTION_ARG_FILENAME, &max_age, "Leave out older profiles (59m for Pyroscope)", "TIME"},
    {"as-now", 0, 0, G_OPTION_ARG_NONE, &as_now, "Shift all times so that the newest profile is now", NULL},
    G_OPTION_ENTRY_NULL,
};

static bool push_to(const struct hs_net_settings *settings, enum hs_server_kind kind, const char *folder,
                    uint64_t most_age)
{
    struct hs_backfill backfill = {.most_age = (int64_t)most_age, .shift_to_now = as_now};
    g_autoptr(GError) error = NULL;
    bool good = hs_backfill(settings, kind, folder, &backfill, &error);
    g_autofree char *server = backfill.server;
    if (backfill.accepted)
        printf("pushed %u profile%s of %u process%s to %s\n", backfill.accepted, backfill.accepted == 1 ? "" : "s",
               backfill.processes, backfill.processes == 1 ? "" : "es", server);
    if (backfill.too_old)
        hs_say("left out %u older than %s for %s; see --max-age and --as-now", backfill.too_old,
               hs_format_seconds((double)most_age / HS_SECOND).text, server);
    if (!good)
        hs_say("%s", error->message);
    return good && backfill.accepted;
}

static int push(G_GNUC_UNUSED int count, char **arguments, GError **error)
{
    uint64_t most_age = 0;
    if (max_age && !hs_parse_time(max_age, &most_age))
        return hs_fail_usage(error, "--max-age: `%s` is not a time such as 30m", max_age);
    hs_net_options_export();
    g_unsetenv("HEAPSIP_LISTEN");
    g_autoptr(hs_net_settings) settings = hs_net_settings_read(false, error);
    if (!settings)
        return HS_ERROR_USAGE;
    if (!hs_net_settings_push(settings))
        return hs_fail_usage(error, "say where to push, with --pyroscope URL or --parca URL");

    int status = 0;
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        if (settings->servers[kind].url &&
            !push_to(settings, kind, arguments[0], max_age ? most_age : hs_servers[kind].protocol->most_age))
            status = HS_ERROR_FAILED;
    return status;
}

static const struct hs_command command = {
    .name = "push",
    .arguments = "FOLDER",
    .summary = "Send profiles on disk to Pyroscope or Parca",
    .details = "Sends the periodic and final profiles of one process, or of every process in the folder.\n"
               "Nothing records what was sent, so pushing a folder again sends it again.\n\n"
               "Example:\n  heapsip push --pyroscope http://localhost:4040 --label env=test heapsip-out",
    .options = {hs_push_options, options, hs_symbols_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = push,
};
HS_REGISTER_COMMAND(command);
