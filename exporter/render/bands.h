/* The sites that get a band of their own in a report's charts. */
#ifndef HS_RENDER_BANDS_H
#define HS_RENDER_BANDS_H

#include <jansson.h>

#include "exporter/analysis/verdict/leaks.h"

enum { HS_MOST_CHARTED_SITES = 7 };

struct hs_bands {
    struct hs_stacks *stacks; /* the verdict's, so that a band and a leak are the same site */
    const struct hs_code *sites[HS_MOST_CHARTED_SITES];
    unsigned count, leak_count;
};

/* For the view that `filter` asks for, of the verdict's principal process. Leaks come first, and so lie at the bottom
 * of the chart, where their slope is their own. Then come the sites that were ever largest. */
struct hs_bands hs_choose_bands(const struct hs_verdict *verdict, const struct hs_filter *filter);

/* The band of that site, or `count` for all others. */
unsigned hs_band_of(const struct hs_bands *bands, const struct hs_code *site);

/* The `sites` of the `Recording` in viewer/timeline.js. */
json_t *hs_bands_as_json(const struct hs_bands *bands);

#endif
