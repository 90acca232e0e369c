/* Parca's WriteRaw call, through its JSON gateway. */
#include <jansson.h>
#include <string.h>

#include "exporter/push/protocol.h"

static gboolean append_label(gpointer name, gpointer value, gpointer list)
{
    json_array_append_new(list, json_pack("{ss ss}", "name", name, "value", value));
    return false;
}

static GBytes *wrap(const struct hs_push_message *message, G_GNUC_UNUSED GString *url)
{
    json_t *labels = json_array();
    append_label("__name__", "memory", labels);
    g_tree_foreach(message->labels, append_label, labels);
    g_autofree char *encoded =
        g_base64_encode(g_bytes_get_data(message->packed, NULL), g_bytes_get_size(message->packed));
    json_auto_t *request =
        json_pack("{s[{s{so} s[{ss}]}]}", "series", "labels", "labels", labels, "samples", "rawProfile", encoded);
    char *text = json_dumps(request, JSON_COMPACT);
    return g_bytes_new_with_free_func(text, strlen(text), free, text);
}

const struct hs_protocol hs_parca_protocol = {
    .path = "/api/profiles/writeraw",
    .content_type = "application/json",
    .program_label = "job",
    .most_rows = UINT32_MAX,
    /* It takes 64 MiB, but only what arrives within five seconds. */
    .most_bytes = 16 << 20,
    .most_age = INT64_MAX,
    .wrap = wrap,
};
