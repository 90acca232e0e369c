/* One view of a process's history, its heaps or its direct mappings, read for a report.
 * A long history is thinned evenly first, which bounds both the time taken and the size of the page. */
#ifndef HS_RENDER_PLAYBACK_H
#define HS_RENDER_PLAYBACK_H

#include <jansson.h>

#include "exporter/analysis/verdict/leaks.h"
#include "exporter/render/graph.h"

struct hs_playback {
    struct hs_graph *graph;
    json_t *summary;         /* the `Recording` of viewer/timeline.js */
    struct hs_profile *last; /* the newest profile; a peak only if there is no other */
};

/* Reads the view that `filter` asks for, of the verdict's principal process. It adds to the verdict's stacks. */
struct hs_playback *hs_playback_read(const struct hs_verdict *verdict, const struct hs_filter *filter, GError **error);
void hs_playback_free(struct hs_playback *recording);
typedef struct hs_playback hs_playback; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_playback, hs_playback_free)

#endif
