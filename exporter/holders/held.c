#include "exporter/holders/held.h"

#include "exporter/holders/live/analysis.h"

static void clear_held(void *element)
{
    struct hs_held *held = element;
    g_free(held->root);
    g_strfreev(held->path);
}

static struct hs_held held_of(const struct hs_analysis *analysis, struct hs_block_set set)
{
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(uint32_t));
    for (size_t i = 0; i < set.count; i++) {
        uint32_t node = hs_analysis_node_at(analysis, set.addresses[i]);
        if (node != HS_NONE)
            g_array_append_val(nodes, node);
    }
    if (nodes->len == 0)
        return (struct hs_held){0};
    struct hs_majority most = hs_analysis_majority(analysis, nodes);
    return (struct hs_held){.found = nodes->len,
                            .owned = most.count,
                            .root = g_strdup(most.owner ? most.owner->root : "(unreachable)"),
                            .kind = most.owner ? most.owner->kind : HS_HOLDER_UNREACHABLE,
                            .path = g_strdupv((char **)most.path),
                            .bytes = most.owner ? most.owner->bytes : hs_analysis_unreachable_bytes(analysis)};
}

GArray *hs_held_find(int pid, struct hs_scan_limits limits, const struct hs_block_set *sets, size_t set_count,
                     GError **error)
{
    g_autoptr(hs_capture) capture = hs_capture_process(pid, limits, false, error);
    if (!capture)
        return NULL;
    struct hs_analysis analysis;
    GArray *all = NULL;
    if (hs_analysis_start(&analysis, capture, error)) {
        all = g_array_new(false, false, sizeof(struct hs_held));
        g_array_set_clear_func(all, clear_held);
        for (size_t i = 0; i < set_count; i++) {
            struct hs_held held = held_of(&analysis, sets[i]);
            g_array_append_val(all, held);
        }
    }
    hs_analysis_clear(&analysis);
    return all;
}
