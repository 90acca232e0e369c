/* The processes of a report, each with as much of its history as the page has room for. */
#ifndef HS_RENDER_LISTING_H
#define HS_RENDER_LISTING_H

#include "exporter/analysis/failure.h"
#include "exporter/render/playback.h"
#include "exporter/render/report.h"

struct hs_listed {
    const struct hs_judged_process *judged;
    char *key;      /* names it in the page's fragment: its id, and a number if that repeats */
    char *query;    /* names it to a server; NULL for a file */
    char *link;     /* its own page there, unless this page shows it */
    unsigned merit; /* its claim to room */

    /* NULL unless it is one of `shown`, and has such a thing. */
    struct hs_failure *failure;
    struct hs_playback *views[HS_VIEW_COUNT];
};

struct hs_listing {
    const struct hs_verdict *verdict;
    const struct hs_report_options *options;
    struct hs_listed *all;                  /* as in the verdict */
    GPtrArray *shown;                       /* those whose histories were read, the most telling first */
    struct hs_graph *graphs[HS_VIEW_COUNT]; /* of all processes; NULL where there is none */
};

/* The flame graphs get about that many `rows`, but the first process gets some whatever they take. */
struct hs_listing *hs_listing_read(const struct hs_verdict *verdict, const struct hs_report_options *options,
                                   size_t rows);
void hs_listing_free(struct hs_listing *listing);
typedef struct hs_listing hs_listing; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_listing, hs_listing_free)

/* The view that its figures are from; NULL if none could be read. */
const struct hs_playback *hs_listed_view(const struct hs_listed *process);
/* Whether it ended in a way that a reader should hear of first. */
bool hs_listed_ended_badly(const struct hs_listed *process);

/* The `Service` of viewer/overview.js. */
json_t *hs_listing_as_json(const struct hs_listing *listing);

#endif
