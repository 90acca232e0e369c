#include "exporter/holders/graph/graph.h"

enum { PREFETCH_DISTANCE = 8 };

void hs_digraph_clear(struct hs_digraph *graph)
{
    g_clear_pointer(&graph->first, g_free);
    g_clear_pointer(&graph->targets, g_free);
    g_clear_pointer(&graph->places, g_free);
}

/* The search goes breadth first, so that the edges of the coming nodes can be fetched meanwhile. */
static uint32_t take(const struct hs_digraph *graph, const uint32_t *queue, size_t next, size_t count)
{
    if (next + 2 * PREFETCH_DISTANCE < count) {
        __builtin_prefetch(&graph->first[queue[next + 2 * PREFETCH_DISTANCE]]);
        __builtin_prefetch(&graph->targets[graph->first[queue[next + PREFETCH_DISTANCE]]]);
    }
    return queue[next];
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

/* A search stops at a full set, since all that lies beyond is full too. So no node is passed more than a few times. */
uint32_t *hs_digraph_reaching_roots(const struct hs_digraph *graph, GArray *sets)
{
    uint32_t *set_of = hs_large_array(uint32_t, graph->node_count);
    g_autofree uint32_t *queue = hs_large_array(uint32_t, graph->node_count);
    g_autoptr(GArray) growths = g_array_new(false, true, sizeof(struct growth));
    g_array_set_size(growths, 1);
    g_array_append_val(sets, (struct hs_root_set){0});
    for (uint32_t child = graph->first[0]; child < graph->first[1]; child++) {
        uint32_t root = graph->targets[child];
        queue[0] = root;
        for (size_t next = 0, count = 1; next < count; next++) {
            uint32_t node = take(graph, queue, next, count);
            for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++) {
                uint32_t target = graph->targets[edge], grown = add_root(sets, growths, set_of[target], root);
                if (grown != set_of[target]) {
                    set_of[target] = grown;
                    queue[count++] = target;
                }
            }
        }
    }
    return set_of;
}
