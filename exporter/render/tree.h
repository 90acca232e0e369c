/* The call tree of a graph's default type, as far as a still picture shows it. viewer/tree.js follows the same rules.
 * A graph of two moments is a diff. With one moment, `before` is zero throughout. */
#ifndef HS_RENDER_TREE_H
#define HS_RENDER_TREE_H

#include "exporter/render/graph.h"

struct hs_amounts {
    double width; /* the sum over stacks of the larger magnitude of the two */
    double before, after;
    double variance; /* of after - before */
    double sampled;  /* the part of `after` that has a variance */
};

struct hs_box {
    uint32_t frame; /* of its widest stack; HS_NONE for the root */
    uint32_t depth;
    double left; /* in the unit of `width` */
    struct hs_amounts amounts;
};

struct hs_tree {
    GArray *boxes; /* of struct hs_box, the root first */
    uint32_t depth;
    bool is_signed; /* a diff, or a profile with negative values */
};

/* Holds the widest boxes, `most_boxes` at most, and none but the root under `least_share` of the whole.
 * Free `boxes` with g_array_unref. */
struct hs_tree hs_tree_build(const struct hs_graph *graph, double least_share, uint32_t most_boxes);

#endif
