/* The sites that get a band of their own in the charts of one process. */
#ifndef HS_RENDER_BANDS_H
#define HS_RENDER_BANDS_H

#include <jansson.h>

#include "exporter/analysis/verdict/leaks.h"

enum { HS_MOST_CHARTED_SITES = 7 };

struct hs_bands {
    struct hs_stacks *stacks; /* the verdict's, so that a leak's band has just the stacks that the verdict counts */
    GHashTable *leaks;        /* the index of such a stack -> its struct hs_finding */
    struct hs_band {
        const struct hs_code *site;
        const struct hs_finding *leak; /* NULL for those stacks of the site that are part of none */
    } all[HS_MOST_CHARTED_SITES];
    unsigned count;
};

/* Chooses by these `files` of the process. Leaks come first, and so lie at the bottom of the chart, where their slope
 * is their own. Then come the sites that were ever largest. */
struct hs_bands *hs_bands_choose(const struct hs_verdict *verdict, const struct hs_stored_process *process,
                                 const GArray *files, const struct hs_filter *filter);
void hs_bands_free(struct hs_bands *bands);
typedef struct hs_bands hs_bands; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_bands, hs_bands_free)

/* The band of one of `stacks`, or `count` for all others. */
unsigned hs_band_of(const struct hs_bands *bands, uint32_t stack);

/* The `sites` of the `Recording` in viewer/timeline.js. */
json_t *hs_bands_as_json(const struct hs_bands *bands);

#endif
