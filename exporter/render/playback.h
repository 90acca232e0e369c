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
    const char *advice;      /* if most of RSS is unseen at the moment shown first, else NULL */
};

/* Reads the view that `filter` asks for. The verdict on that view says which sites to chart. */
struct hs_playback *hs_playback_read(const char *folder, const struct hs_filter *filter,
                                     const struct hs_verdict *verdict, GError **error);
void hs_playback_free(struct hs_playback *recording);
typedef struct hs_playback hs_playback; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_playback, hs_playback_free)

#endif
