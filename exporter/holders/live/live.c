/* Runs the steps of the analysis. */
#include "exporter/base/text.h"
#include "exporter/holders/live/analysis.h"
#include "exporter/holders/live/capture.h"

enum { SCAN_BYTES_PER_BLOCK = 12, WORK_BYTES_PER_BLOCK = 48, NOTABLE_BYTES = 4 << 20 };

static void note_unwalked(const struct hs_analysis *analysis)
{
    uint64_t bytes = analysis->roots->unwalked_bytes;
    if (bytes >= NOTABLE_BYTES && bytes > analysis->result->copied_bytes / 5)
        hs_holders_note(analysis->result,
                        "%s more is in mappings that belong to neither malloc nor libgc. It was searched for pointers, "
                        "but is in no row; `heapsip top --heap mmap` says who mapped it.",
                        hs_format_bytes((double)bytes).text);
}

static bool analyse(struct hs_analysis *analysis, struct hs_capture *capture, const GRegex *site, GError **error)
{
    uint64_t blocks = analysis->heap->blocks->len;
    analysis->roots = hs_roots_find(analysis->heap, analysis->images);
    if (!hs_allowance_check_room(&capture->allowance, blocks * SCAN_BYTES_PER_BLOCK, error) ||
        !hs_analysis_scan(analysis, error))
        return hs_capture_fail(capture, error);
    analysis->heap->snapshot = NULL;
    g_clear_pointer(&capture->snapshot, hs_snapshot_free);
    uint64_t edge_bytes = analysis->graph.first[analysis->graph.node_count] * sizeof *analysis->graph.targets;
    if (!hs_allowance_check_room(&capture->allowance, blocks * WORK_BYTES_PER_BLOCK + edge_bytes, error))
        return hs_capture_fail(capture, error);
    hs_analysis_retain(analysis);
    struct hs_samples samples = {capture->profile, capture->sample_addresses};
    g_autoptr(GHashTable) site_of = hs_analysis_trace_sites(analysis, &samples, site);
    hs_analysis_fold_tree(analysis, site_of);
    note_unwalked(analysis);
    hs_holders_finish(analysis->result);
    return true;
}

struct hs_holders *hs_holders_of_capture(struct hs_capture *capture, const GRegex *site, GError **error)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new(), holders = g_ptr_array_new();
    struct hs_analysis analysis = {.result = capture->result,
                                   .images = capture->images,
                                   .heap = capture->heap,
                                   .labels = labels,
                                   .holders = holders};
    bool done = analyse(&analysis, capture, site, error);
    g_free(analysis.owner);
    hs_dominators_clear(&analysis.dominators);
    hs_digraph_clear(&analysis.graph);
    g_clear_pointer(&analysis.roots, hs_roots_free);
    return done ? g_steal_pointer(&capture->result) : NULL;
}

struct hs_holders *hs_holders_of_process(int pid, const GRegex *site, GError **error)
{
    g_autoptr(hs_capture) capture = hs_capture_process(pid, (struct hs_scan_limits){0}, site != NULL, error);
    return capture ? hs_holders_of_capture(capture, site, error) : NULL;
}
