/* What a report shows of one profile besides its flame graph, as the `Moment` of viewer/timeline.js. */
#ifndef HS_RENDER_MOMENT_H
#define HS_RENDER_MOMENT_H

#include <jansson.h>

#include "exporter/analysis/coverage.h"

enum { HS_MOST_CHARTED_SITES = 7 };

/* Live bytes are split among `sites` (at most HS_MOST_CHARTED_SITES, then NULL), and one more part for all others. */
json_t *hs_moment_summary(const struct hs_profile *profile, const char *reason, const char *const *sites);
/* The split of RSS, or JSON's null if RSS is unknown. */
json_t *hs_moment_residency(const struct hs_coverage *coverage);

#endif
