/* A directed graph, and what holds what in it. Node 0 is the origin, from which every search starts.
 * Cost: no function recurses, and each is within a logarithm of linear in the edges.
 * Ownership: results are new arrays with an element for each node; free them with g_free. */
#ifndef HS_HOLDERS_GRAPH_GRAPH_H
#define HS_HOLDERS_GRAPH_GRAPH_H

#include "exporter/holders/graph/arrays.h"
#include "exporter/holders/holders.h"

/* Added to the target of an edge that is probably a leftover. */
#define HS_EDGE_DOUBTFUL (UINT32_C(1) << 31)
#define HS_MAX_NODES (HS_EDGE_DOUBTFUL - 2)
#define HS_MAX_EDGES (UINT32_MAX - 1)

/* Where an edge starts and ends: its low bits say how many bytes into its target it points, or HS_DEEP_INSET if at
 * least that many. The others are the caller's. */
enum { HS_INSET_BITS = 10, HS_DEEP_INSET = (1 << HS_INSET_BITS) - 1 };

static inline uint32_t hs_place_inset(uint32_t place)
{
    return place & HS_DEEP_INSET;
}

/* The edges of node N lead to targets[first[N]] up to, and without, targets[first[N + 1]]. */
struct hs_digraph {
    uint32_t node_count;
    uint32_t *first;
    uint32_t *targets;
    uint32_t *places; /* one for each target, until the search is settled */
};

void hs_digraph_clear(struct hs_digraph *graph);

/* The functions below need a graph without doubtful edges: see hs_tour_settle. */

struct hs_dominators {
    uint32_t *parent; /* the nearest node on every path from the origin; HS_NONE for it and for unreachable nodes */
    uint32_t *order;  /* the reachable nodes, each after its parent */
    uint32_t reachable;
};

struct hs_dominators hs_digraph_dominators(const struct hs_digraph *graph);
void hs_dominators_clear(struct hs_dominators *dominators);

struct hs_root_set {
    uint32_t roots[HS_MAX_SHARERS];
    uint32_t count; /* one more than HS_MAX_SHARERS if there are others */
};

/* For each node, the index in `sets` (of struct hs_root_set) of the origin's children that reach it. */
uint32_t *hs_digraph_reaching_roots(const struct hs_digraph *graph, GArray *sets);

#endif
