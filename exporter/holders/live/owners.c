/* Gives each reachable block to its most plausible root. */
#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/holders/live/analysis.h"

enum { HANDICAPS = 3 };

/* Of two variables that are about as near, the program's is likelier to be meant than a library's, and one that has a
 * name says more than one without. */
static uint32_t handicap_of(const struct hs_root *root)
{
    return root->is_unnamed ? 2 : root->image && !root->image->is_program;
}

static bool starts_level(enum hs_root_rank rank)
{
    return rank != HS_RANK_LIBC && rank != HS_RANK_MAPPING;
}

static void search_ranks(struct hs_analysis *analysis)
{
    struct hs_tour *search = &analysis->search;
    hs_tour_start(search, &analysis->graph);
    for (enum hs_root_rank rank = 0; rank < HS_RANKS; rank++) {
        if (rank == HS_RANK_LAST)
            hs_tour_follow_doubts(search);
        if (starts_level(rank))
            hs_tour_next_level(search);
        for (uint32_t handicap = 0; handicap < HANDICAPS; handicap++)
            for (uint32_t node = 1; node < analysis->first_block; node++)
                if (hs_node_root(analysis, node)->rank == rank && handicap_of(hs_node_root(analysis, node)) == handicap)
                    hs_tour_add_root(search, node, handicap);
        hs_tour_spread(search);
    }
    hs_tour_settle(search);
}

/* Gives the holding of each root's node. */
static struct hs_holding *sum_holdings(struct hs_analysis *analysis)
{
    const struct hs_tour *search = &analysis->search;
    struct hs_holding *holdings = g_new0(struct hs_holding, analysis->first_block);
    analysis->owned_bytes = 0;
    for (uint32_t position = 1; position < search->count; position++) {
        hs_prefetch_visit(analysis, position);
        struct hs_visit visit = search->visits[position];
        const struct hs_block *block = hs_node_block(analysis, visit.node);
        uint32_t root = analysis->root_at[position] = block ? analysis->root_at[visit.parent] : visit.node;
        if (!block)
            continue;
        holdings[root].bytes += block->size;
        holdings[root].blocks++;
        analysis->owned_bytes += block->size;
    }
    return holdings;
}

static void add_owners(struct hs_analysis *analysis)
{
    analysis->root_at = hs_large_array(uint32_t, analysis->search.count);
    g_autofree struct hs_holding *holdings = sum_holdings(analysis);
    if (hs_analysis_divide_unnamed(analysis, holdings)) {
        g_free(holdings);
        holdings = sum_holdings(analysis);
    }
    analysis->owners = g_new0(struct hs_owner *, analysis->first_block);
    for (uint32_t node = 1; node < analysis->first_block; node++) {
        const struct hs_root *root = hs_node_root(analysis, node);
        if (holdings[node].blocks == 0)
            continue;
        struct hs_owner *owner = analysis->owners[node] =
            hs_holders_add_owner(analysis->result, root->kind, root->name);
        owner->bytes = holdings[node].bytes;
        owner->blocks = holdings[node].blocks;
    }
}

/* The user's function in or around frame `first`; NULL if the stack could not be unwound. */
static const char *function_from(const struct hs_analysis *analysis, const GArray *frames, guint first)
{
    g_autoptr(hs_profile) profile = hs_profile_new();
    uint32_t *stack = g_newa(uint32_t, frames->len + 1);
    uint32_t depth = 0;
    for (guint i = first; i < frames->len; i++) {
        uint64_t address = g_array_index(frames, struct hs_stack_frame, i).instruction;
        const struct hs_loaded *image = hs_areas_find(analysis->images->all, address);
        if (!image || image->is_profiler)
            continue;
        hs_module_find_code(image->module, address, hs_loaded_effort(image));
        stack[depth++] = hs_module_add_known_location(image->module, profile,
                                                      hs_module_add_mapping(image->module, profile), address);
    }
    if (depth == 0)
        return NULL;
    g_autoptr(hs_frames) judged = hs_frames_new(profile);
    uint32_t function = hs_frames_site(judged, stack, depth).function;
    return hs_holders_text(analysis->result, "%s", profile->functions[function].name);
}

/* A thread is named after the function that points to most of what it owns. */
static void name_stacks(struct hs_analysis *analysis)
{
    const struct hs_tour *search = &analysis->search;
    uint32_t first = search->count;
    for (uint32_t node = 1; node < analysis->first_block; node++)
        if (hs_node_root(analysis, node)->frames)
            first = MIN(first, search->position[node]);
    /* For a block, all that hangs from it; for a root, the most that hangs from one of its blocks. */
    g_autofree uint64_t *bytes = hs_large_array(uint64_t, search->count - first + 1);
    g_autofree uint32_t *heaviest = g_new0(uint32_t, analysis->first_block);
    for (uint32_t position = search->count; position-- > first;) {
        struct hs_visit visit = search->visits[position];
        if (visit.parent < first)
            continue;
        uint64_t below = bytes[position - first] + hs_node_block(analysis, visit.node)->size;
        uint32_t parent = search->visits[visit.parent].node;
        if (parent >= analysis->first_block) {
            bytes[visit.parent - first] += below;
        } else if (below > bytes[visit.parent - first]) {
            bytes[visit.parent - first] = below;
            heaviest[parent] = visit.node - analysis->first_block;
        }
    }
    for (uint32_t node = 1; node < analysis->first_block; node++) {
        const struct hs_root *root = hs_node_root(analysis, node);
        if (!root->frames || !analysis->owners[node])
            continue;
        guint frame = GPOINTER_TO_UINT(g_hash_table_lookup(root->frame_of, GUINT_TO_POINTER(heaviest[node])));
        const char *function = function_from(analysis, root->frames, frame);
        if (function)
            analysis->owners[node]->root = hs_holders_text(analysis->result, "%s in %s", root->name, function);
    }
}

void hs_analysis_find_owners(struct hs_analysis *analysis)
{
    search_ranks(analysis);
    add_owners(analysis);
    name_stacks(analysis);
}

uint32_t hs_analysis_node_at(const struct hs_analysis *analysis, uint64_t address)
{
    uint32_t block = hs_heap_find(analysis->heap, address), node = analysis->first_block + block;
    if (block == HS_NONE ||
        (analysis->search.position[node] == HS_NONE && hs_block_at(analysis->heap, block)->flags & HS_BLOCK_UNSWEPT))
        return HS_NONE;
    return node;
}

uint64_t hs_analysis_unreachable_bytes(const struct hs_analysis *analysis)
{
    uint64_t bytes = 0;
    for (uint32_t node = analysis->first_block; node < analysis->graph.node_count; node++)
        if (analysis->search.position[node] == HS_NONE && !(hs_node_block(analysis, node)->flags & HS_BLOCK_UNSWEPT))
            bytes += hs_node_block(analysis, node)->size;
    return bytes;
}
