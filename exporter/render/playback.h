/* One view of a process's history, its heaps or its direct mappings, read for a report.
 * A long history is thinned evenly first, which bounds both the time taken and the size of the page. */
#ifndef HS_RENDER_PLAYBACK_H
#define HS_RENDER_PLAYBACK_H

#include <jansson.h>

#include "exporter/analysis/verdict/leaks.h"
#include "exporter/render/graph.h"

struct hs_playback_request {
    const struct hs_verdict *verdict; /* its stacks are added to */
    const struct hs_stored_process *process;
    const struct hs_filter *filter; /* also chooses the view */
    guint most_moments;             /* 6 or more */

    /* Where the flame graphs go; it is made at the first one. With NULL, the moments have only their totals. */
    struct hs_graph **graph;
    size_t rows;        /* about what they may add to it */
    guint least_graphs; /* however many rows that takes */
};

struct hs_playback {
    json_t *summary;   /* the `Recording` of viewer/timeline.js; NULL if no profile could be read */
    GString *churn;    /* markup; empty without a flame graph */
    GPtrArray *faults; /* a message for each damaged file */
    int64_t live, rss; /* at the moment that other commands show */
    size_t rows;       /* about what was added to the graph */
};

struct hs_playback *hs_playback_read(const struct hs_playback_request *request);
void hs_playback_free(struct hs_playback *playback);

#endif
