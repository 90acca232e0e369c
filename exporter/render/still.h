/* The flame graph as plain SVG, for where no script runs. It looks like what viewer/picture.js draws. */
#ifndef HS_RENDER_STILL_H
#define HS_RENDER_STILL_H

#include "exporter/render/graph.h"

/* Appends the start of an SVG document, and leaves its root element open. */
void hs_still_open(GString *page, const struct hs_graph *graph, const char *title, const GPtrArray *remarks,
                   const GPtrArray *notes);

#endif
