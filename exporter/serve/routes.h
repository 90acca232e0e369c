/* What --listen serves: Go's /debug/pprof, /metrics, the list of processes and their reports, and who may ask. */
#ifndef HS_SERVE_ROUTES_H
#define HS_SERVE_ROUTES_H

#include "exporter/http/server.h"
#include "exporter/serve/metrics.h"
#include "exporter/serve/pages.h"

struct hs_routes {
    struct hs_census *census;
    struct hs_metrics *metrics;
    struct hs_front_page front;
    const struct hs_secret *token;
    const char *loopback_name; /* as given to --listen; NULL if others can reach the server */
    void *counter;
    struct hs_collector_counts (*count)(void *counter);
};

/* `routes` must outlive the server. */
struct hs_http_handlers hs_routes_handlers(struct hs_routes *routes);

#endif
