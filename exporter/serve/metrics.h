/* The page for Prometheus; docs/integrations.md lists its metrics.
 * Threads: one at a time. */
#ifndef HS_SERVE_METRICS_H
#define HS_SERVE_METRICS_H

#include "exporter/push/pusher.h"
#include "exporter/serve/census.h"

struct hs_collector_counts {
    uint64_t profiles_written, failed_writes;
    struct hs_push_health pushes[HS_SERVER_KINDS];
};

struct hs_metrics *hs_metrics_new(struct hs_census *census);
void hs_metrics_free(struct hs_metrics *metrics);

/* In the text format 0.0.4. */
GString *hs_metrics_page(struct hs_metrics *metrics, const struct hs_collector_counts *counts);

#endif
