#include "exporter/net/service.h"

#include <string.h>
#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/net/routes.h"
#include "exporter/net/socket.h"
#include "exporter/source/history.h"

struct hs_service {
    struct hs_net_settings *settings;
    int descriptor;
    struct hs_site site;
    struct hs_http *http;
    struct hs_pusher *pushers[HS_SERVER_KINDS];
    guint profiles_written, failed_writes; /* atomic */
    GHashTable *pushed_folders;            /* of live processes */
};

static bool pushes(const struct hs_service *service)
{
    return service->settings->servers[HS_PYROSCOPE].url || service->settings->servers[HS_PARCA].url;
}

static bool prepare_pushing(struct hs_service *service, GError **error)
{
    if (!pushes(service) || hs_client_load(error))
        return true;
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        hs_endpoint_clear(&service->settings->servers[kind]);
    return false;
}

static bool prepare_listening(struct hs_service *service, bool lenient, GError **error)
{
    const struct hs_net_settings *settings = service->settings;
    /* The collector of a service that was just restarted holds the port a moment longer. A lenient one starts only
     * when that has let go of its lock, and has hosts that wait. */
    double patience_seconds = lenient ? 0.2 : 2;
    if (settings->listen_host && hs_http_load(error))
        service->descriptor = hs_socket_listen(settings->listen_host, settings->listen_port, patience_seconds, error);
    return !settings->listen_host || service->descriptor >= 0;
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

struct hs_service *hs_service_open(bool lenient, GError **error)
{
    struct hs_net_settings *settings = hs_net_settings_read(lenient, error);
    if (!settings)
        return NULL;
    struct hs_service *service = g_new(struct hs_service, 1);
    *service = (struct hs_service){.settings = settings,
                                   .descriptor = -1,
                                   .pushed_folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    GError *cause = NULL;
    if ((!prepare_pushing(service, &cause) && !tolerate(&cause, lenient, error)) ||
        (!prepare_listening(service, lenient, &cause) && !tolerate(&cause, lenient, error)))
        g_clear_pointer(&service, hs_service_close);
    return service;
}

bool hs_service_is_wanted(const struct hs_service *service)
{
    return service && (service->descriptor >= 0 || pushes(service));
}

static struct hs_collector_counts count(void *context)
{
    struct hs_service *service = context;
    struct hs_collector_counts counts = {.profiles_written = g_atomic_int_get(&service->profiles_written),
                                         .failed_writes = g_atomic_int_get(&service->failed_writes)};
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        if (service->pushers[kind])
            counts.pushes[kind] = hs_pusher_health(service->pushers[kind]);
    return counts;
}

bool hs_service_start(struct hs_service *service, const struct hs_service_source *source, GError **error)
{
    for (size_t kind = 0; service && kind < HS_SERVER_KINDS; kind++) {
        if (!service->settings->servers[kind].url)
            continue;
        service->pushers[kind] = hs_pusher_start(service->settings, kind, error);
        if (!service->pushers[kind])
            return false;
    }
    if (!service || service->descriptor < 0)
        return true;
    struct hs_census *census = hs_census_new(source);
    service->site = (struct hs_site){
        .census = census,
        .metrics = hs_metrics_new(census),
        .token = &service->settings->listen_token,
        .loopback_name = hs_socket_is_loopback(service->descriptor) ? service->settings->listen_host : NULL,
        .counter = service,
        .count = count,
    };
    service->http = hs_http_start(service->descriptor, hs_site_handlers(&service->site), error);
    return service->http;
}

static GBytes *read_whole(const char *path)
{
    char *bytes;
    gsize size;
    return g_file_get_contents(path, &bytes, &size, NULL) ? g_bytes_new_take(bytes, size) : NULL;
}

/* A process may outlive its collector. What that one wrote, it has pushed, and Pyroscope must not get it again. */
static void resume_after_earlier_collector(struct hs_pusher *pusher, const char *folder, const char *new_path)
{
    g_autoptr(GArray) files = hs_history_list(folder, false, NULL);
    for (guint i = files ? files->len : 0; i-- > 0;) {
        const struct hs_history_file *earlier = &g_array_index(files, struct hs_history_file, i);
        if (strcmp(earlier->reason, "periodic") != 0 || strcmp(earlier->path, new_path) == 0)
            continue;
        g_autoptr(GBytes) file = read_whole(earlier->path);
        if (file)
            hs_pusher_add(pusher, folder, file, HS_PARCEL_ALREADY_SENT);
        return;
    }
}

static void push(struct hs_service *service, const char *folder, const char *path, GBytes *file, bool final)
{
    if (service->pushers[HS_PYROSCOPE] && g_hash_table_add(service->pushed_folders, g_strdup(folder)))
        resume_after_earlier_collector(service->pushers[HS_PYROSCOPE], folder, path);
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        if (service->pushers[kind])
            hs_pusher_add(service->pushers[kind], folder, file, final ? HS_PARCEL_FINAL : HS_PARCEL_PERIODIC);
    if (final)
        g_hash_table_remove(service->pushed_folders, folder);
}

void hs_service_profile_written(struct hs_service *service, const char *path)
{
    if (!hs_service_is_wanted(service))
        return;
    g_atomic_int_inc(&service->profiles_written);
    g_autofree char *folder = g_path_get_dirname(path);
    bool mappings = g_str_has_suffix(folder, "/mmap");
    bool final = g_str_has_suffix(path, ".final.pb.gz");
    /* Other reasons show a past moment, and mappings hold bytes that a heap counts already. */
    bool to_push = pushes(service) && !mappings && (final || g_str_has_suffix(path, ".periodic.pb.gz"));
    bool to_sum = service->site.census && final;
    g_autoptr(GBytes) file = to_push || to_sum ? read_whole(path) : NULL;
    if (file && to_sum)
        hs_census_note_final(service->site.census, file, mappings);
    if (file && to_push)
        push(service, folder, path, file, final);
}

void hs_service_write_failed(struct hs_service *service)
{
    if (service)
        g_atomic_int_inc(&service->failed_writes);
}

void hs_service_close(struct hs_service *service)
{
    if (!service)
        return;
    g_clear_pointer(&service->http, hs_http_stop);
    if (service->descriptor >= 0)
        close(service->descriptor);
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        if (service->pushers[kind])
            hs_pusher_finish(service->pushers[kind]);
    for (size_t kind = 0; kind < HS_SERVER_KINDS; kind++)
        g_clear_pointer(&service->pushers[kind], hs_pusher_free);
    g_clear_pointer(&service->site.metrics, hs_metrics_free);
    g_clear_pointer(&service->site.census, hs_census_free);
    g_hash_table_unref(service->pushed_folders);
    hs_net_settings_free(service->settings);
    g_free(service);
}
