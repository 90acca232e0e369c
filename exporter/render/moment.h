/* What a report shows of one profile besides its flame graph, as the `Moment` of viewer/timeline.js. */
#ifndef HS_RENDER_MOMENT_H
#define HS_RENDER_MOMENT_H

#include <jansson.h>

#include "exporter/analysis/coverage.h"
#include "exporter/render/bands.h"

/* Live bytes are split among the bands, and one more part for all others. */
json_t *hs_moment_summary(const struct hs_profile *profile, const char *reason, const struct hs_bands *bands);
/* The split of RSS, or JSON's null if RSS is unknown. */
json_t *hs_moment_residency(const struct hs_coverage *coverage);

#endif
