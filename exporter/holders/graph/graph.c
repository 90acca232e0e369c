#include "exporter/holders/graph/graph.h"

enum { PREFETCH_DISTANCE = 16 };

void hs_digraph_clear(struct hs_digraph *graph)
{
    g_clear_pointer(&graph->first, g_free);
    g_clear_pointer(&graph->targets, g_free);
    g_clear_pointer(&graph->places, g_free);
}

struct growth {
    uint32_t root; /* the latest that was added to this set, or that made it */
    uint32_t result;
};

static uint32_t add_root(GArray *sets, GArray *growths, uint32_t index, uint32_t root)
{
    struct growth *growth = &g_array_index(growths, struct growth, index);
    if (growth->root == root)
        return growth->result;
    struct hs_root_set set = g_array_index(sets, struct hs_root_set, index);
    if (set.count > HS_MAX_SHARERS)
        return index;
    if (set.count < HS_MAX_SHARERS)
        set.roots[set.count] = root;
    set.count++;
    struct growth grown = *growth = (struct growth){root, sets->len};
    g_array_append_val(sets, set);
    g_array_append_val(growths, grown);
    return grown.result;
}

/* A search stops at a full set, since all that lies beyond is full too. So no node is passed more than a few times.
 * It goes breadth first, so that what the coming nodes need can be fetched meanwhile. */
uint32_t *hs_digraph_reaching_roots(const struct hs_digraph *graph, GArray *sets)
{
    uint32_t *set_of = hs_large_array(uint32_t, graph->node_count);
    g_autofree uint32_t *queue = hs_large_array(uint32_t, graph->node_count);
    g_autofree uint64_t *queued = hs_bits_new(graph->node_count);
    g_autoptr(GArray) growths = g_array_new(false, true, sizeof(struct growth));
    g_array_set_size(growths, 1);
    g_array_append_val(sets, (struct hs_root_set){0});
    for (uint32_t child = graph->first[0]; child < graph->first[1]; child++) {
        uint32_t root = queue[0] = graph->targets[child], count = 1;
        for (uint32_t next = 0; next < count; next++) {
            if (next + 2 * PREFETCH_DISTANCE < count) {
                __builtin_prefetch(&graph->first[queue[next + 2 * PREFETCH_DISTANCE]]);
                __builtin_prefetch(&set_of[queue[next + PREFETCH_DISTANCE]]);
                __builtin_prefetch(&graph->targets[graph->first[queue[next + PREFETCH_DISTANCE]]]);
            }
            uint32_t node = queue[next], before = set_of[node];
            if (node != root && (set_of[node] = add_root(sets, growths, before, root)) == before)
                continue;
            for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++) {
                uint32_t target = graph->targets[edge];
                if (!hs_bit_is_set(queued, target)) {
                    hs_bit_set(queued, target);
                    queue[count++] = target;
                }
            }
        }
        while (count > 0)
            queued[queue[--count] / 64] = 0;
    }
    return set_of;
}
