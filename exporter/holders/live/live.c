/* Runs the steps of the analysis. */
#include "exporter/base/text.h"
#include "exporter/holders/live/analysis.h"
#include "exporter/holders/script/script.h"

enum { SCAN_BYTES_PER_BLOCK = 12, SEARCH_BYTES_PER_BLOCK = 44, TREE_BYTES_PER_BLOCK = 44, NOTABLE_BYTES = 4 << 20 };

static void note_unwalked(const struct hs_analysis *analysis)
{
    uint64_t bytes = analysis->roots->unwalked_bytes;
    if (bytes >= NOTABLE_BYTES && bytes > analysis->result->copied_bytes / 5)
        hs_holders_note(analysis->result,
                        "%s more is in mappings that belong to neither malloc nor libgc. It was searched for pointers, "
                        "but is in no row; `heapsip top --heap mmap` says who mapped it.",
                        hs_format_bytes((double)bytes).text);
}

static void note_unnamed(const struct hs_analysis *analysis)
{
    for (guint i = 0; i < analysis->images->all->len; i++) {
        const struct hs_loaded *image = hs_loaded_at(analysis->images, i);
        uint64_t bytes = 0;
        for (uint32_t node = 1; node < analysis->first_block; node++)
            if (analysis->owners[node] && hs_node_root(analysis, node)->is_unnamed &&
                hs_node_root(analysis, node)->image == image)
                bytes += analysis->owners[node]->bytes;
        if (bytes > analysis->owned_bytes / 2)
            hs_holders_note(analysis->result,
                            "The variables of %s have lost their names. Install its debug symbols, or give --symbols "
                            "a folder with a copy of that build that is not stripped.",
                            image->name);
    }
}

static void note_unread_dwarf(const struct hs_analysis *analysis)
{
    for (guint i = 0; i < analysis->images->all->len; i++) {
        const struct hs_loaded *image = hs_loaded_at(analysis->images, i);
        if (image->effort == HS_READ_SYMBOLS)
            hs_holders_note(analysis->result,
                            "The DWARF of %s was not read, so its types and fields have no names: that takes about %s "
                            "of memory, which could not be spared.",
                            image->name, hs_format_bytes((double)hs_module_dwarf_cost(image->module)).text);
    }
}

static bool has_room(struct hs_capture *capture, uint64_t bytes, GError **error)
{
    return hs_allowance_begin_step(&capture->allowance, bytes, error) || hs_capture_fail(capture, error);
}

bool hs_analysis_start(struct hs_analysis *analysis, struct hs_capture *capture, GError **error)
{
    *analysis = (struct hs_analysis){.result = capture->result,
                                     .images = capture->images,
                                     .heap = capture->heap,
                                     .labels = g_array_new(false, false, sizeof(struct hs_block_label)),
                                     .holders = g_ptr_array_new()};
    analysis->images->allowance = &capture->allowance;
    analysis->objects = hs_script_read(analysis->heap, analysis->result);
    if (analysis->heap->overflowed)
        return hs_fail(error, "it has more than %u objects, and there is no room for their graph",
                       analysis->heap->most_blocks) ||
               hs_capture_fail(capture, error);
    analysis->roots = hs_roots_find(analysis->heap, analysis->images);
    uint64_t blocks = analysis->heap->blocks->len;
    if (!has_room(capture, blocks * SCAN_BYTES_PER_BLOCK, error))
        return false;
    if (!hs_analysis_scan(analysis, &capture->allowance, error))
        return hs_capture_fail(capture, error);
    analysis->heap->snapshot = NULL;
    g_clear_pointer(&capture->snapshot, hs_snapshot_free);
    if (!has_room(capture, blocks * SEARCH_BYTES_PER_BLOCK, error))
        return false;
    hs_analysis_find_owners(analysis);
    hs_analysis_find_piles(analysis);
    return true;
}

void hs_analysis_clear(struct hs_analysis *analysis)
{
    g_clear_pointer(&analysis->roots, hs_roots_free);
    g_clear_pointer(&analysis->objects, hs_objects_free);
    hs_digraph_clear(&analysis->graph);
    hs_tour_clear(&analysis->search);
    g_array_unref(analysis->labels);
    g_ptr_array_unref(analysis->holders);
    g_clear_pointer(&analysis->piles, hs_piles_free);
    g_free(analysis->root_at);
    g_free(analysis->owners);
    g_free(analysis->retainer);
}

static bool answer(struct hs_analysis *analysis, struct hs_capture *capture, struct hs_question question,
                   GError **error)
{
    hs_analysis_retain(analysis);
    struct hs_samples samples = {capture->profile, capture->sample_addresses};
    g_autoptr(GHashTable) site_of = hs_analysis_trace_sites(analysis, &samples, question.site);
    if (question.wants_tree) {
        const struct hs_digraph *graph = &analysis->graph;
        g_clear_pointer(&analysis->search.visits, g_free);
        uint64_t edge_bytes = graph->first[graph->node_count] * sizeof *graph->targets;
        if (!has_room(capture, (uint64_t)graph->node_count * TREE_BYTES_PER_BLOCK + edge_bytes, error))
            return false;
        hs_analysis_fold_tree(analysis, site_of);
    }
    note_unwalked(analysis);
    note_unnamed(analysis);
    note_unread_dwarf(analysis);
    hs_holders_finish(analysis->result);
    return true;
}

struct hs_holders *hs_holders_answer(struct hs_capture *capture, struct hs_question question, GError **error)
{
    struct hs_analysis analysis;
    bool done = hs_analysis_start(&analysis, capture, error) && answer(&analysis, capture, question, error);
    hs_analysis_clear(&analysis);
    return done ? g_steal_pointer(&capture->result) : NULL;
}
