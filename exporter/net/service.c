#include "exporter/net/service.h"

#include <unistd.h>

#include "exporter/net/settings.h"
#include "exporter/net/socket.h"

struct hs_service {
    struct hs_net_settings *settings;
    int descriptor;
    struct hs_service_source source;
    gint failed_writes;
    gint profiles_written;
};

struct hs_service *hs_service_open(GError **error)
{
    struct hs_net_settings *settings = hs_net_settings_read(error);
    if (!settings)
        return NULL;
    struct hs_service *service = g_new(struct hs_service, 1);
    *service = (struct hs_service){.settings = settings, .descriptor = -1};
    if (settings->listen_host &&
        (service->descriptor = hs_socket_listen(settings->listen_host, settings->listen_port, error)) < 0)
        g_clear_pointer(&service, hs_service_close);
    return service;
}

bool hs_service_is_wanted(const struct hs_service *service)
{
    return service && (service->descriptor >= 0 || service->settings->servers[HS_PYROSCOPE].url ||
                       service->settings->servers[HS_PARCA].url);
}

int hs_service_descriptor(const struct hs_service *service)
{
    return service ? service->descriptor : -1;
}

bool hs_service_start(struct hs_service *service, const struct hs_service_source *source, GError **error)
{
    if (!hs_service_is_wanted(service))
        return true;
    service->source = *source;
    return hs_fail(error, "this build can neither listen nor push yet");
}

void hs_service_profile_written(struct hs_service *service, G_GNUC_UNUSED const char *path)
{
    if (service)
        g_atomic_int_inc(&service->profiles_written);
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
    if (service->descriptor >= 0)
        close(service->descriptor);
    hs_net_settings_free(service->settings);
    g_free(service);
}
