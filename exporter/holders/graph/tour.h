/* Gives each node that can be reached its most plausible path from a root, and so an owner.
 *
 * Roots are added rank by rank, and each rank takes all that it reaches and no earlier one did. Within a rank the path
 * with the fewest pointers into the middle of a block wins, then the shortest, then that of the root added first.
 * Past HS_FAR_STEPS of either kind, all paths are as good, and the first to get there takes the rest. Otherwise any
 * stray pointer to the far end of a list would own half of it. But if the list's elements point back to a parent
 * that reaches them, the rest goes to that parent, as if it pointed there itself.
 * Many programs put a header of their own before each block. So a block's start is the lowest place that is pointed to,
 * if that leaves no more room than a header takes.
 * Cost: linear in the edges. */
#ifndef HS_HOLDERS_GRAPH_TOUR_H
#define HS_HOLDERS_GRAPH_TOUR_H

#include "exporter/holders/graph/graph.h"

enum { HS_FAR_STEPS = 32 };

struct hs_visit {
    uint32_t node;
    uint32_t parent; /* the position of the visit before it on its path */
    uint32_t place;  /* of the edge from there */
};

struct hs_tour {
    struct hs_visit *visits; /* each after its parent; the first is the origin's */
    uint32_t count;
    uint32_t *position; /* of each node in `visits`, or HS_NONE; from hs_tour_settle on */
    struct hs_tour_work *work;
};

void hs_tour_start(struct hs_tour *search, struct hs_digraph *graph);
/* The root's paths count as `handicap` steps longer. Add the roots of a rank in order of that. */
void hs_tour_add_root(struct hs_tour *search, uint32_t node, uint32_t handicap);
/* Ends a rank: visits what its roots reach without a doubtful edge. */
void hs_tour_spread(struct hs_tour *search);
/* Starts a level: the ranks from here on count only for what the earlier ones do not reach, in the graph too. */
void hs_tour_next_level(struct hs_tour *search);
/* Starts a level, and visits what the doubtful edges so far lead to. From here on, no edge is doubted. */
void hs_tour_follow_doubts(struct hs_tour *search);
/* Ends the search. Drops from the graph each edge to a node of an earlier level, each doubtful edge to a node that was
 * reached without one, the edges of unreachable nodes, and the places. */
void hs_tour_settle(struct hs_tour *search);
void hs_tour_clear(struct hs_tour *search);

#endif
