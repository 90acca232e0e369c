/* Writes a graph into a page, in the form that viewer/graph.js reads. */
#ifndef HS_RENDER_PAYLOAD_H
#define HS_RENDER_PAYLOAD_H

#include "exporter/render/graph.h"

void hs_payload_append(GString *page, const char *name, const struct hs_graph *graph);

#endif
