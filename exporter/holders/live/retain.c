/* Gives each block to the one root that it depends on, or else to the shared or the unreachable row. */
#include "exporter/base/text.h"
#include "exporter/holders/live/analysis.h"

static struct hs_holder *row_of(const struct hs_analysis *analysis, uint32_t retainer)
{
    return retainer == HS_NONE ? analysis->unreachable : analysis->holders->pdata[retainer];
}

/* Of a block that one root retains. That is its owner too, unless it was divided. */
static struct hs_owner *owner_of(const struct hs_analysis *analysis, uint32_t node)
{
    uint32_t root = analysis->retainer[node];
    return analysis
        ->owners[hs_node_root(analysis, root)->is_unnamed ? analysis->root_at[analysis->search.position[node]] : root];
}

static void add_rows(struct hs_analysis *analysis)
{
    g_ptr_array_add(analysis->holders, hs_holders_add(analysis->result, HS_HOLDER_SHARED, NULL));
    for (uint32_t node = 1; node < analysis->first_block; node++) {
        const struct hs_root *root = hs_node_root(analysis, node);
        const char *name = analysis->owners[node] ? analysis->owners[node]->root : root->name;
        g_ptr_array_add(analysis->holders, hs_holders_add(analysis->result, root->kind, name));
    }
    analysis->unreachable = hs_holders_add(analysis->result, HS_HOLDER_UNREACHABLE, NULL);
}

static void add_sharing(struct hs_analysis *analysis, const struct hs_root_set *set, uint64_t bytes)
{
    struct hs_sharing sharing = {
        .root_count = MIN(set->count, HS_MAX_SHARERS), .more = set->count > HS_MAX_SHARERS, .bytes = bytes};
    for (uint32_t i = 0; i < sharing.root_count; i++)
        sharing.roots[i] = row_of(analysis, set->roots[i])->root;
    g_array_append_val(analysis->result->sharing, sharing);
}

/* Nothing points to a root, so a root retains just those blocks that no other root reaches. */
void hs_analysis_retain(struct hs_analysis *analysis)
{
    add_rows(analysis);
    g_autoptr(GArray) sets = g_array_new(false, false, sizeof(struct hs_root_set));
    analysis->retainer = hs_digraph_reaching_roots(&analysis->graph, sets); /* each set is replaced below */
    g_autofree uint64_t *shared = hs_large_array(uint64_t, sets->len);
    uint64_t garbage = 0;
    for (uint32_t node = analysis->first_block; node < analysis->graph.node_count; node++) {
        const struct hs_block *block = hs_node_block(analysis, node);
        const struct hs_root_set *set = &g_array_index(sets, struct hs_root_set, analysis->retainer[node]);
        shared[analysis->retainer[node]] += set->count > 1 ? block->size : 0;
        analysis->retainer[node] = set->count == 0 ? HS_NONE : set->count == 1 ? set->roots[0] : 0;
        if (set->count == 0 && block->flags & HS_BLOCK_UNSWEPT)
            continue;
        struct hs_holder *holder = row_of(analysis, analysis->retainer[node]);
        holder->retained += block->size;
        holder->blocks++;
        if (set->count == 1)
            owner_of(analysis, node)->retained += block->size;
        garbage += set->count == 0 && block->flags & HS_BLOCK_COLLECTED ? block->size : 0;
    }
    for (guint i = 0; i < sets->len; i++)
        if (shared[i])
            add_sharing(analysis, &g_array_index(sets, struct hs_root_set, i), shared[i]);
    if (garbage)
        hs_holders_note(analysis->result, "%s of the unreachable memory is garbage that libgc has yet to collect.",
                        hs_format_bytes((double)garbage).text);
}
