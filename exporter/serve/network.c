#include "exporter/serve/network.h"

#include <string.h>
#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/http/socket.h"
#include "exporter/serve/routes.h"
#include "exporter/store/history.h"

struct hs_network {
    struct hs_net_settings *settings;
    int descriptor;
    struct hs_routes routes;
    struct hs_http *http;
    struct hs_pusher *pushers[HS_SERVER_KINDS];
    guint profiles_written, failed_writes; /* atomic */
    GHashTable *pushed_folders;            /* of live processes */
};

static bool prepare_pushing(struct hs_network *network, GError **error)
{
    if (!hs_net_settings_push(network->settings) || hs_client_load(error))
        return true;
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        hs_endpoint_clear(&network->settings->servers[kind]);
    return false;
}

static bool prepare_listening(struct hs_network *network, bool lenient, GError **error)
{
    const struct hs_net_settings *settings = network->settings;
    /* The collector of a service that was just restarted holds the port a moment longer. A lenient one starts only
     * when that has let go of its lock, and has hosts that wait. */
    double patience_seconds = lenient ? 0.2 : 2;
    if (settings->listen_host && hs_http_load(error))
        network->descriptor = hs_socket_listen(settings->listen_host, settings->listen_port, patience_seconds, error);
    return !settings->listen_host || network->descriptor >= 0;
}

static bool tolerate(GError **cause, bool lenient, GError **error)
{
    if (lenient)
        hs_say("%s", (*cause)->message);
    else
        g_propagate_error(error, g_steal_pointer(cause));
    g_clear_error(cause);
    return lenient;
}

struct hs_network *hs_network_open(bool lenient, GError **error)
{
    struct hs_net_settings *settings = hs_net_settings_read(lenient, error);
    if (!settings)
        return NULL;
    struct hs_network *network = g_new(struct hs_network, 1);
    *network = (struct hs_network){.settings = settings,
                                   .descriptor = -1,
                                   .pushed_folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    GError *cause = NULL;
    if ((!prepare_pushing(network, &cause) && !tolerate(&cause, lenient, error)) ||
        (!prepare_listening(network, lenient, &cause) && !tolerate(&cause, lenient, error)))
        g_clear_pointer(&network, hs_network_close);
    return network;
}

bool hs_network_is_wanted(const struct hs_network *network)
{
    return network && (network->descriptor >= 0 || hs_net_settings_push(network->settings));
}

static struct hs_collector_counts count(void *context)
{
    struct hs_network *network = context;
    struct hs_collector_counts counts = {.profiles_written = g_atomic_int_get(&network->profiles_written),
                                         .failed_writes = g_atomic_int_get(&network->failed_writes)};
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        if (network->pushers[kind])
            counts.pushes[kind] = hs_pusher_health(network->pushers[kind]);
    return counts;
}

bool hs_network_start(struct hs_network *network, const struct hs_network_source *source, GError **error)
{
    for (size_t kind = 0; network && kind < HS_SERVER_KINDS; kind++) {
        if (!network->settings->servers[kind].url)
            continue;
        network->pushers[kind] = hs_pusher_start(network->settings, kind, error);
        if (!network->pushers[kind])
            return false;
    }
    if (!network || network->descriptor < 0)
        return true;
    struct hs_census *census = hs_census_new(source);
    network->routes = (struct hs_routes){
        .census = census,
        .metrics = hs_metrics_new(census),
        .token = &network->settings->listen_token,
        .loopback_name = hs_socket_is_loopback(network->descriptor) ? network->settings->listen_host : NULL,
        .counter = network,
        .count = count,
    };
    network->http = hs_http_start(network->descriptor, hs_routes_handlers(&network->routes), error);
    return network->http;
}

static GBytes *read_whole(const char *path)
{
    char *bytes;
    gsize size;
    return g_file_get_contents(path, &bytes, &size, NULL) ? g_bytes_new_take(bytes, size) : NULL;
}

/* A process may outlive its collector. What that one wrote, it has pushed, and must not be counted again. */
static void resume_after_earlier_collector(struct hs_pusher *pusher, const char *folder, const char *new_path)
{
    g_autoptr(GArray) files = hs_history_list(folder, false, NULL);
    for (guint i = files ? files->len : 0; i-- > 0;) {
        const struct hs_history_file *earlier = &g_array_index(files, struct hs_history_file, i);
        if (earlier->reason != HS_REASON_PERIODIC || strcmp(earlier->path, new_path) == 0)
            continue;
        g_autoptr(GBytes) file = read_whole(earlier->path);
        if (file)
            hs_pusher_add(pusher, folder, file, HS_PARCEL_ALREADY_SENT);
        return;
    }
}

static void push(struct hs_network *network, const char *folder, const char *path, GBytes *file, bool final)
{
    bool is_first = g_hash_table_add(network->pushed_folders, g_strdup(folder));
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++) {
        if (!network->pushers[kind])
            continue;
        if (is_first && hs_servers[kind].protocol->wants_deltas)
            resume_after_earlier_collector(network->pushers[kind], folder, path);
        hs_pusher_add(network->pushers[kind], folder, file, final ? HS_PARCEL_FINAL : HS_PARCEL_PERIODIC);
    }
    if (final)
        g_hash_table_remove(network->pushed_folders, folder);
}

void hs_network_profile_written(struct hs_network *network, const char *path)
{
    if (!hs_network_is_wanted(network))
        return;
    g_atomic_int_inc(&network->profiles_written);
    g_autofree char *folder = g_path_get_dirname(path);
    enum hs_reason reason = hs_profile_path_reason(path);
    bool mappings = hs_profile_path_view(path) == HS_VIEW_MAPPINGS, final = reason == HS_REASON_FINAL;
    /* Other reasons show a past moment, and mappings hold bytes that a heap counts already. */
    bool to_push = hs_net_settings_push(network->settings) && !mappings && hs_reason_is_scheduled(reason);
    bool to_sum = network->routes.census && final;
    g_autoptr(GBytes) file = to_push || to_sum ? read_whole(path) : NULL;
    if (file && to_sum)
        hs_census_note_final(network->routes.census, file, mappings);
    if (file && to_push)
        push(network, folder, path, file, final);
}

void hs_network_write_failed(struct hs_network *network)
{
    if (network)
        g_atomic_int_inc(&network->failed_writes);
}

void hs_network_close(struct hs_network *network)
{
    if (!network)
        return;
    g_clear_pointer(&network->http, hs_http_stop);
    if (network->descriptor >= 0)
        close(network->descriptor);
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        if (network->pushers[kind])
            hs_pusher_finish(network->pushers[kind]);
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        g_clear_pointer(&network->pushers[kind], hs_pusher_free);
    hs_front_page_clear(&network->routes.front);
    g_clear_pointer(&network->routes.metrics, hs_metrics_free);
    g_clear_pointer(&network->routes.census, hs_census_free);
    g_hash_table_unref(network->pushed_folders);
    hs_net_settings_free(network->settings);
    g_free(network);
}
