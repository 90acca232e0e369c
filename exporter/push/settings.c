#include "exporter/push/settings.h"

#include <string.h>

#include "exporter/base/text.h"
#include "exporter/http/url.h"

/* Pyroscope takes 30 labels, of which it adds about ten and we add up to four. */
enum { MOST_LABELS = 15, MOST_LABEL_NAME_BYTES = 1024, MOST_LABEL_VALUE_BYTES = 2048 };

static char *variable_value(const char *variable)
{
    const char *text = g_getenv(variable);
    g_autofree char *value = g_strstrip(g_strdup(text ? text : ""));
    return *value ? g_steal_pointer(&value) : NULL;
}

static bool read_listen(struct hs_net_settings *settings, GError **error)
{
    g_autofree char *address = variable_value("HEAPSIP_LISTEN");
    if (!address)
        return true;
    g_autoptr(GRegex) form =
        g_regex_new("^(?:http://)?(?:(?|\\[([!-Z_a-z]+)\\]|([A-Za-z0-9_.-]*))(:))?([0-9]+)/?$", G_REGEX_RAW, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(form, address, 0);
    guint64 port;
    if (g_strv_length(parts) < 4 || !g_ascii_string_to_unsigned(parts[3], 10, 1, G_MAXUINT16, &port, NULL)) {
        g_autofree char *shown = hs_hide_credentials(address);
        return hs_fail_usage(error, "--listen: `%s` is not a port from 1 to 65535, or ADDRESS:PORT", shown);
    }
    settings->listen_host = g_strdup(*parts[2] ? parts[1] : "127.0.0.1");
    settings->listen_port = (unsigned)port;
    return hs_secret_from_environment(&settings->listen_token, "HEAPSIP_LISTEN_TOKEN", error);
}

static bool read_server(struct hs_endpoint *server, enum hs_server_kind kind, GError **error)
{
    g_autofree char *variable = hs_server_variable(kind);
    g_autofree char *url = variable_value(variable);
    g_autofree char *auth_variable = g_strconcat(variable, "_AUTH", NULL);
    bool good = !url || (hs_endpoint_init(server, url, auth_variable, error) &&
                         hs_secret_from_environment(&server->tenant, "HEAPSIP_TENANT", error));
    if (good && url && g_uri_get_query(server->url))
        good = hs_fail_usage(error, "give the server's base URL, without a query; labels go in --label");
    if (!good)
        g_prefix_error(error, "--%s: ", hs_servers[kind].id);
    return good;
}

static bool read_label(GHashTable *labels, const char *pair, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(pair, "=", 2);
    if (g_strv_length(parts) != 2 || !*g_strstrip(parts[1]))
        return hs_fail_usage(error, "--label: `%s` is not NAME=VALUE; a comma starts another label", pair);
    const char *name = g_strstrip(parts[0]), *value = parts[1];
    if (!g_regex_match_simple("^(?!__)[A-Za-z_][A-Za-z0-9_]*$", name, G_REGEX_RAW, 0) ||
        strlen(name) > MOST_LABEL_NAME_BYTES)
        return hs_fail_usage(error,
                             "--label: the name `%s` must be letters, digits and _, and start with neither "
                             "a digit nor __",
                             name);
    if (!g_utf8_validate(value, -1, NULL) || strlen(value) > MOST_LABEL_VALUE_BYTES ||
        g_regex_match_simple("[{}[:cntrl:]]", value, 0, 0))
        return hs_fail_usage(error,
                             "--label: the value of `%s` must be UTF-8 of at most %d bytes, without braces or "
                             "control characters",
                             name, MOST_LABEL_VALUE_BYTES);
    g_hash_table_insert(labels, g_strdup(name), g_strdup(value));
    return g_hash_table_size(labels) <= MOST_LABELS ||
           hs_fail_usage(error, "--label: at most %d labels are allowed", MOST_LABELS);
}

static bool read_labels(GHashTable *labels, GError **error)
{
    g_autofree char *text = variable_value("HEAPSIP_LABEL");
    g_auto(GStrv) pairs = g_strsplit(text ? text : "", ",", -1);
    for (char **pair = pairs; *pair; pair++)
        if (*g_strstrip(*pair) && !read_label(labels, *pair, error))
            return false;
    return true;
}

static void note_failure(GError **cause, bool lenient, GError **first)
{
    if (lenient)
        hs_say("%s", (*cause)->message);
    else if (!*first)
        *first = g_steal_pointer(cause);
    g_clear_error(cause);
}

struct hs_net_settings *hs_net_settings_read(bool lenient, GError **error)
{
    g_autoptr(hs_net_settings) settings = g_new0(struct hs_net_settings, 1);
    settings->labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    GError *cause = NULL, *first = NULL;
    if (!read_listen(settings, &cause)) {
        g_clear_pointer(&settings->listen_host, g_free);
        note_failure(&cause, lenient, &first);
    }
    if (!read_labels(settings->labels, &cause)) {
        g_hash_table_remove_all(settings->labels);
        note_failure(&cause, lenient, &first);
    }
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++) {
        if (!read_server(&settings->servers[kind], kind, &cause)) {
            hs_endpoint_clear(&settings->servers[kind]);
            note_failure(&cause, lenient, &first);
        }
    }
    if (!first)
        return g_steal_pointer(&settings);
    g_propagate_error(error, first);
    return NULL;
}

bool hs_net_settings_push(const struct hs_net_settings *settings)
{
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        if (settings->servers[kind].url)
            return true;
    return false;
}

void hs_net_settings_free(struct hs_net_settings *settings)
{
    if (!settings)
        return;
    g_free(settings->listen_host);
    hs_secret_clear(&settings->listen_token);
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        hs_endpoint_clear(&settings->servers[kind]);
    g_hash_table_unref(settings->labels);
    g_free(settings);
}
