/* The steps from the blocks and roots of a snapshot to the answer. live.c runs them in this order. */
#ifndef HS_HOLDERS_LIVE_ANALYSIS_H
#define HS_HOLDERS_LIVE_ANALYSIS_H

#include "exporter/holders/live/roots.h"

/* The first labels stand for sizes: each small one, then each power of two. */
enum { HS_LARGEST_EXACT_SIZE = 256, HS_SIZE_LABELS = HS_LARGEST_EXACT_SIZE + 64 };

struct hs_analysis {
    struct hs_holders *result;
    struct hs_images *images;
    struct hs_heap *heap;
    struct hs_roots *roots;

    struct hs_digraph graph; /* the origin, then the roots, then the blocks */
    uint32_t first_block;
    GPtrArray *labels; /* what blocks are called: their C++ class, or else their size */

    struct hs_dominators dominators;
    GPtrArray *holders; /* the row of each root's node; the origin's is the shared row */
    struct hs_holder *unreachable;
    uint32_t *owner; /* for each node: its root's, 0 if shared, or HS_NONE if unreachable */
};

/* The live samples of a process that runs under heapsip. */
struct hs_samples {
    struct hs_profile *profile;
    uint64_t *addresses;
};

/* NULL for the origin and the roots. */
static inline const struct hs_block *hs_node_block(const struct hs_analysis *analysis, uint32_t node)
{
    return node < analysis->first_block ? NULL : hs_block_at(analysis->heap, node - analysis->first_block);
}

static inline const char *hs_node_label(const struct hs_analysis *analysis, uint32_t node)
{
    const struct hs_block *block = hs_node_block(analysis, node);
    return block ? analysis->labels->pdata[block->label] : ((struct hs_holder *)analysis->holders->pdata[node])->root;
}

/* The last step that reads the snapshot. */
bool hs_analysis_scan(struct hs_analysis *analysis, GError **error);
void hs_analysis_retain(struct hs_analysis *analysis);
/* Adds the sites, and returns a table from each sampled block's node to the name of its site. */
GHashTable *hs_analysis_trace_sites(struct hs_analysis *analysis, const struct hs_samples *samples, const GRegex *only);
void hs_analysis_fold_tree(const struct hs_analysis *analysis, GHashTable *site_of);

#endif
