/* The steps from the blocks and roots of a snapshot to the answer. live.c runs them in this order. */
#ifndef HS_HOLDERS_LIVE_ANALYSIS_H
#define HS_HOLDERS_LIVE_ANALYSIS_H

#include "exporter/holders/graph/tour.h"
#include "exporter/holders/live/question.h"
#include "exporter/holders/live/roots.h"

/* The first labels stand for sizes: each small one, then each power of two. */
enum { HS_LARGEST_EXACT_SIZE = 256, HS_SIZE_LABELS = HS_LARGEST_EXACT_SIZE + 64 };

/* What a block is called by its own contents: its class in C++ or Crystal, or else its size. */
struct hs_block_label {
    const char *text;
    const char *class_name; /* in full, as DWARF may have it; NULL for a size */
    const struct hs_loaded *image;
};

struct hs_analysis {
    struct hs_holders *result;
    struct hs_images *images;
    struct hs_heap *heap;
    struct hs_objects *objects; /* or NULL */
    struct hs_roots *roots;

    struct hs_digraph graph; /* the origin, then the roots, then the blocks */
    uint32_t first_block;
    GArray *labels; /* struct hs_block_label */

    struct hs_tour search;
    uint32_t *root_at;        /* for each position of the search, the node of its owner */
    struct hs_owner **owners; /* for each root's node; NULL if it owns nothing */
    uint64_t owned_bytes;
    struct hs_piles *piles;

    GPtrArray *holders; /* the row of each root's node; the origin's is the shared row */
    struct hs_holder *unreachable;
    uint32_t *retainer; /* for each node: its root's, 0 if shared, or HS_NONE if unreachable */
};

/* The live samples of a process that runs under heapsip. */
struct hs_samples {
    struct hs_profile *profile;
    uint64_t *addresses;
};

static inline struct hs_root *hs_node_root(const struct hs_analysis *analysis, uint32_t node)
{
    return analysis->roots->all->pdata[node - 1];
}

/* NULL for the origin and the roots. */
static inline const struct hs_block *hs_node_block(const struct hs_analysis *analysis, uint32_t node)
{
    return node < analysis->first_block ? NULL : hs_block_at(analysis->heap, node - analysis->first_block);
}

/* NULL unless the node is a block that is known exactly. */
static inline const struct hs_object *hs_node_object(const struct hs_analysis *analysis, uint32_t node)
{
    if (!analysis->objects || node < analysis->first_block)
        return NULL;
    const struct hs_object *object = &analysis->objects->of_blocks[node - analysis->first_block];
    return object->type ? object : NULL;
}

static inline const struct hs_block_label *hs_block_label(const struct hs_analysis *analysis,
                                                          const struct hs_block *block)
{
    return &g_array_index(analysis->labels, struct hs_block_label, block->label);
}

/* Of a block. Equal names are equal pointers, but may last only as long as the analysis. */
static inline const char *hs_node_label(const struct hs_analysis *analysis, uint32_t node)
{
    const struct hs_object *object = hs_node_object(analysis, node);
    return object ? analysis->objects->names->pdata[object->type]
                  : hs_block_label(analysis, hs_node_block(analysis, node))->text;
}

/* Fetches the block of a visit that is soon to be looked at. As a call, gcc would drop it for having no effect. */
static inline __attribute__((always_inline)) void hs_prefetch_visit(const struct hs_analysis *analysis,
                                                                    uint32_t position)
{
    enum { DISTANCE = 32 };
    if (position + DISTANCE < analysis->search.count)
        __builtin_prefetch(hs_node_block(analysis, analysis->search.visits[position + DISTANCE].node));
}

/* The node of the block around the address. HS_NONE if there is none, or libgc has as good as freed it. */
uint32_t hs_analysis_node_at(const struct hs_analysis *analysis, uint64_t address);
uint64_t hs_analysis_unreachable_bytes(const struct hs_analysis *analysis);

/* Runs the steps up to the piles, and frees the snapshot. Clear the analysis even if this fails. */
bool hs_analysis_start(struct hs_analysis *analysis, struct hs_capture *capture, GError **error);
void hs_analysis_clear(struct hs_analysis *analysis);

/* The last step that reads the snapshot. */
bool hs_analysis_scan(struct hs_analysis *analysis, const struct hs_allowance *allowance, GError **error);
void hs_analysis_find_owners(struct hs_analysis *analysis);
/* What one root owns. */
struct hs_holding {
    uint64_t bytes, blocks;
};
/* A part of that step: moves visits to spare roots. False if `root_at` and the holdings are still right. */
bool hs_analysis_divide_unnamed(struct hs_analysis *analysis, const struct hs_holding *holdings);
/* Gives each owner its path and types. */
void hs_analysis_find_piles(struct hs_analysis *analysis);
void hs_piles_free(struct hs_piles *piles);
void hs_analysis_retain(struct hs_analysis *analysis);
/* Adds the sites, and returns a table from each sampled block's node to the name of its site. */
GHashTable *hs_analysis_trace_sites(struct hs_analysis *analysis, const struct hs_samples *samples, const GRegex *only);
void hs_analysis_fold_tree(const struct hs_analysis *analysis, GHashTable *site_of);

/* What most of some blocks have in common. */
struct hs_majority {
    const struct hs_owner *owner; /* NULL if most are unreachable */
    size_t count;                 /* of those that it has */
    uint32_t nearest;             /* the position of the first of them */
    const char **path;            /* to the pile with most of them */
};

/* `nodes` has at least one uint32_t. */
struct hs_majority hs_analysis_majority(const struct hs_analysis *analysis, const GArray *nodes);

#endif
