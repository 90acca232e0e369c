#include "exporter/http/fetch.h"

#include <string.h>

#include "exporter/http/client.h"

enum { WAIT_SECONDS = 60, LONGEST_DELTA_SECONDS = 86400 };

static double delta_seconds(GUri *url)
{
    const char *query = g_uri_get_query(url);
    g_autoptr(GHashTable) parameters = query ? g_uri_parse_params(query, -1, "&", G_URI_PARAMS_NONE, NULL) : NULL;
    const char *text = parameters ? g_hash_table_lookup(parameters, "seconds") : NULL;
    guint64 seconds;
    return text && g_ascii_string_to_unsigned(text, 10, 0, LONGEST_DELTA_SECONDS, &seconds, NULL) ? (double)seconds : 0;
}

GBytes *hs_fetch(const char *url, size_t most_bytes, GError **error)
{
    g_auto(hs_endpoint) endpoint = {0};
    if (!hs_endpoint_init(&endpoint, url, "HEAPSIP_SOURCE_AUTH", error))
        return NULL;
    GUri *given = endpoint.url;
    const char *path = strlen(g_uri_get_path(given)) > 1 ? g_uri_get_path(given) : "/debug/pprof/heap";
    g_autofree char *address = g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(given), NULL, g_uri_get_host(given),
                                          g_uri_get_port(given), path, g_uri_get_query(given), NULL);
    struct hs_request request = {
        .url = address, .seconds = WAIT_SECONDS + delta_seconds(given), .most_answer_bytes = most_bytes};
    struct hs_response answer;
    if (!hs_client_request(&endpoint, &request, &answer, error))
        g_prefix_error(error, "%s: ", address);
    return answer.body;
}
