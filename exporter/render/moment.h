/* What a report shows of one profile besides its flame graph, as the `Moment` of viewer/timeline.js. */
#ifndef HS_RENDER_MOMENT_H
#define HS_RENDER_MOMENT_H

#include <jansson.h>

#include "exporter/render/bands.h"

/* Live bytes are split among the bands, and one more part for all others. Sizes and ages are `details`. */
json_t *hs_moment_summary(const struct hs_profile *profile, const struct hs_bands *bands, bool details);
/* The split of RSS, or JSON's null if that was not measured near this moment. Takes a profile before any filter. */
json_t *hs_moment_residency(const struct hs_profile *profile, bool details);

#endif
