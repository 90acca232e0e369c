/* Pyroscope's /ingest: the profile is the body, and its labels are in the query. */
#include <inttypes.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/push/protocol.h"

static gboolean append_label(gpointer name, gpointer value, gpointer context)
{
    GString *text = context;
    g_string_append_printf(text, "%s%s=%s", text->str[text->len - 1] == '{' ? "" : ",", (char *)name, (char *)value);
    return false;
}

static GBytes *wrap(const struct hs_push_message *message, GString *url)
{
    const char *service = g_tree_lookup(message->labels, "service_name");
    g_autoptr(GString) name = g_string_new(service);
    g_strcanon(name->str, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.-/", '_');
    /* The server prefers the label, which allows more characters. */
    if (strcmp(name->str, service) == 0)
        g_tree_remove(message->labels, "service_name");
    g_tree_foreach(message->labels, append_label, g_string_append_c(name, '{'));
    g_string_append_c(name, '}');

    int64_t until = message->profile->time;
    g_string_append_uri_escaped(g_string_append(url, "?name="), name->str, NULL, false);
    g_string_append_printf(url, "&from=%" PRId64 "&until=%" PRId64 "&format=pprof&spyName=heapsip",
                           (until - message->profile->duration) / 1000000000, until / 1000000000);
    return g_bytes_ref(message->packed);
}

const struct hs_protocol hs_pyroscope_protocol = {
    .path = "/ingest",
    .content_type = "application/octet-stream",
    .program_label = "service_name",
    .wants_deltas = true,
    .most_rows = 16000,
    /* Its rate limit lets 2 MiB through at once, labels included, so a larger profile would get 429 for ever. */
    .most_bytes = (2 << 20) - (128 << 10),
    /* It refuses what is over an hour old when it arrives. */
    .most_age = HS_SECOND * 59 * 60,
    .wrap = wrap,
};
