#include "tools/net_options.h"

#include <string.h>
#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/http/secret.h"
#include "exporter/push/protocol.h"
#include "exporter/serve/network.h"

static char *listen_address, *listen_token_file, *tenant_file, *ca_file, **labels;
static char *urls[HS_SERVER_KINDS], *auth_files[HS_SERVER_KINDS];

#define TEXT_OPTION(name, value, description, argument) \
    { \
        name, 0, 0, G_OPTION_ARG_FILENAME, &(value), description, argument \
    }

#define SERVER_OPTIONS(id, name) \
    TEXT_OPTION(#id, urls[HS_SERVER_##id], "Push profiles to this " name " server", "URL"), \
        TEXT_OPTION(#id "-auth-file", auth_files[HS_SERVER_##id], "Holds USER:PASSWORD or a bearer token", "FILE"),

#define PUSH_OPTIONS \
    HS_EACH_PROTOCOL(SERVER_OPTIONS){ \
        "label", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &labels, "Label what is pushed; may repeat", "NAME=VALUE"}, \
        TEXT_OPTION("tenant-file", tenant_file, "Holds the tenant to push as", "FILE"), \
        TEXT_OPTION("ca-file", ca_file, "Verify servers against these certificates", "FILE")

const GOptionEntry hs_net_options[] = {
    TEXT_OPTION("listen", listen_address, "Serve pprof, metrics and live reports", "[ADDRESS:]PORT"),
    TEXT_OPTION("listen-token-file", listen_token_file, "Holds the token that clients must send", "FILE"),
    PUSH_OPTIONS,
    G_OPTION_ENTRY_NULL,
};

const GOptionEntry hs_push_options[] = {PUSH_OPTIONS, G_OPTION_ENTRY_NULL};

static char *variable_of(const GOptionEntry *option)
{
    g_autofree char *name = g_ascii_strup(option->long_name, -1);
    return g_strconcat("HEAPSIP_", g_strdelimit(name, "-", '_'), NULL);
}

/* NULL if the option was not given. */
static char *value_of(const GOptionEntry *option)
{
    if (option->arg == G_OPTION_ARG_FILENAME_ARRAY)
        return labels ? g_strjoinv(",", labels) : NULL;
    const char *value = *(char **)option->arg_data;
    bool is_path = value && *value && g_str_has_suffix(option->long_name, "-file");
    return is_path ? hs_anchor_path(value) : g_strdup(value);
}

void hs_net_options_export(void)
{
    for (const GOptionEntry *option = hs_net_options; option->long_name; option++) {
        g_autofree char *variable = variable_of(option);
        g_autofree char *value = value_of(option);
        if (value)
            g_setenv(variable, value, true);
    }
}

bool hs_net_options_hand_over(bool no_collector, bool *wanted, GError **error)
{
    g_auto(GStrv) before = g_get_environ();
    hs_net_options_export();
    if (no_collector && !g_strv_equal((const char *const *)before, (const char *const *)environ))
        hs_say("listening and pushing are the collector's work: give those options to `heapsip collect`");
    if (no_collector)
        return true;
    struct hs_network *service = hs_network_open(false, error);
    *wanted = hs_network_is_wanted(service);
    hs_network_close(service);
    return service != NULL;
}

void hs_net_options_withhold_credentials(void)
{
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++) {
        g_autofree char *variable = hs_server_variable(kind);
        if (urls[kind] && strchr(urls[kind], '@'))
            g_unsetenv(variable);
    }
}
