/* Gives each block to the one root that it depends on, or else to the shared or the unreachable row. */
#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"
#include "exporter/holders/live/analysis.h"

static void find_owners(struct hs_analysis *analysis)
{
    const struct hs_dominators *dominators = &analysis->dominators;
    analysis->owner = hs_large_array(uint32_t, analysis->graph.node_count);
    for (uint32_t node = 0; node < analysis->graph.node_count; node++)
        analysis->owner[node] = node < analysis->first_block ? node : HS_NONE;
    for (uint32_t i = 1; i < dominators->reachable; i++) {
        uint32_t node = dominators->order[i];
        if (node >= analysis->first_block)
            analysis->owner[node] = analysis->owner[dominators->parent[node]];
    }
}

static void sum_rows(struct hs_analysis *analysis)
{
    uint64_t garbage = 0;
    for (uint32_t node = analysis->first_block; node < analysis->graph.node_count; node++) {
        const struct hs_block *block = hs_node_block(analysis, node);
        uint32_t owner = analysis->owner[node];
        if (owner == HS_NONE && block->flags & HS_BLOCK_UNSWEPT)
            continue;
        struct hs_holder *holder = owner == HS_NONE ? analysis->unreachable : analysis->holders->pdata[owner];
        holder->retained += block->size;
        holder->blocks++;
        garbage += owner == HS_NONE && block->flags & HS_BLOCK_COLLECTED ? block->size : 0;
    }
    if (garbage)
        hs_holders_note(analysis->result, "%s of the unreachable memory is garbage that libgc has yet to collect.",
                        hs_format_bytes((double)garbage).text);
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
        if (image && !image->is_profiler)
            stack[depth++] =
                hs_module_add_location(image->module, profile, hs_module_add_mapping(image->module, profile), address);
    }
    if (depth == 0)
        return NULL;
    g_autoptr(hs_frames) judged = hs_frames_new(profile);
    uint32_t function = hs_frames_site(judged, stack, depth).function;
    return hs_holders_text(analysis->result, "%s", profile->functions[function].name);
}

/* A thread is named after the function that points to most of what it retains. */
static void name_stacks(struct hs_analysis *analysis)
{
    const struct hs_dominators *dominators = &analysis->dominators;
    g_autofree uint64_t *retained = hs_large_array(uint64_t, analysis->graph.node_count);
    for (uint32_t i = dominators->reachable; i-- > 1;) {
        uint32_t node = dominators->order[i];
        retained[node] += node < analysis->first_block ? 0 : hs_node_block(analysis, node)->size;
        retained[dominators->parent[node]] += retained[node];
    }
    for (uint32_t node = 1; node < analysis->first_block; node++) {
        const struct hs_root *root = analysis->roots->all->pdata[node - 1];
        if (!root->frames)
            continue;
        uint64_t most = 0;
        guint frame = 0;
        for (uint32_t edge = analysis->graph.first[node]; edge < analysis->graph.first[node + 1]; edge++) {
            uint32_t target = analysis->graph.targets[edge];
            if (dominators->parent[target] == node && retained[target] > most) {
                most = retained[target];
                frame = GPOINTER_TO_UINT(
                    g_hash_table_lookup(root->frame_of, GUINT_TO_POINTER(target - analysis->first_block)));
            }
        }
        const char *function = function_from(analysis, root->frames, frame);
        struct hs_holder *holder = analysis->holders->pdata[node];
        if (function)
            holder->root = hs_holders_text(analysis->result, "%s in %s", root->name, function);
    }
}

static void explain_sharing(struct hs_analysis *analysis)
{
    g_autoptr(GArray) sets = g_array_new(false, false, sizeof(struct hs_root_set));
    g_autofree uint32_t *set_of = hs_digraph_reaching_roots(&analysis->graph, sets);
    g_autofree uint64_t *bytes = hs_large_array(uint64_t, sets->len);
    for (uint32_t node = analysis->first_block; node < analysis->graph.node_count; node++)
        if (analysis->owner[node] == 0)
            bytes[set_of[node]] += hs_node_block(analysis, node)->size;
    for (guint i = 0; i < sets->len; i++) {
        const struct hs_root_set *set = &g_array_index(sets, struct hs_root_set, i);
        struct hs_sharing sharing = {
            .root_count = MIN(set->count, HS_MAX_SHARERS), .more = set->count > HS_MAX_SHARERS, .bytes = bytes[i]};
        for (uint32_t j = 0; j < sharing.root_count; j++)
            sharing.roots[j] = hs_node_label(analysis, set->roots[j]);
        if (sharing.bytes)
            g_array_append_val(analysis->result->sharing, sharing);
    }
}

void hs_analysis_retain(struct hs_analysis *analysis)
{
    hs_digraph_settle_doubts(&analysis->graph);
    analysis->dominators = hs_digraph_dominators(&analysis->graph);
    struct hs_holder *shared = hs_holders_add(analysis->result, HS_HOLDER_SHARED, NULL);
    g_ptr_array_add(analysis->holders, shared);
    for (guint i = 0; i < analysis->roots->all->len; i++) {
        const struct hs_root *root = analysis->roots->all->pdata[i];
        g_ptr_array_add(analysis->holders, hs_holders_add(analysis->result, root->kind, root->name));
    }
    analysis->unreachable = hs_holders_add(analysis->result, HS_HOLDER_UNREACHABLE, NULL);
    find_owners(analysis);
    sum_rows(analysis);
    name_stacks(analysis);
    if (shared->retained)
        explain_sharing(analysis);
}
