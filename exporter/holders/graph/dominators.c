/* Lengauer and Tarjan's algorithm, with path compression. Inside, a node is its number in depth-first order. */
#include "exporter/base/text.h"
#include "exporter/holders/graph/graph.h"

struct forest {
    uint32_t *ancestor; /* starts as the depth-first parent */
    uint32_t *best;     /* the node with the least semidominator on the compressed path */
    uint32_t *semi;
    uint32_t *trail;
};

/* Fills `number`, `order` and `parent`, and returns how many nodes it reached. */
static uint32_t search(const struct hs_digraph *graph, uint32_t *number, uint32_t *order, uint32_t *parent)
{
    g_autofree uint32_t *next_edge = g_new(uint32_t, graph->node_count);
    for (uint32_t node = 0; node < graph->node_count; node++)
        number[node] = HS_NONE;
    number[0] = order[0] = 0;
    parent[0] = HS_NONE;
    next_edge[0] = graph->first[0];
    uint32_t count = 1;
    for (uint32_t at = 0; at != HS_NONE;) {
        if (next_edge[at] == graph->first[order[at] + 1]) {
            at = parent[at];
            continue;
        }
        uint32_t target = graph->targets[next_edge[at]++];
        if (number[target] != HS_NONE)
            continue;
        number[target] = count;
        order[count] = target;
        parent[count] = at;
        next_edge[count] = graph->first[target];
        at = count++;
    }
    return count;
}

static struct hs_digraph reverse(const struct hs_digraph *graph, const uint32_t *number, uint32_t count)
{
    struct hs_digraph result = {count, g_new0(uint32_t, (size_t)count + 1), NULL};
    for (uint32_t node = 0; node < graph->node_count; node++)
        for (uint32_t edge = graph->first[node]; number[node] != HS_NONE && edge < graph->first[node + 1]; edge++)
            result.first[number[graph->targets[edge]]]++;
    for (uint32_t node = 1; node <= count; node++)
        result.first[node] += result.first[node - 1];
    result.targets = g_new0(uint32_t, (size_t)result.first[count] + 1);
    for (uint32_t node = 0; node < graph->node_count; node++)
        for (uint32_t edge = graph->first[node]; number[node] != HS_NONE && edge < graph->first[node + 1]; edge++)
            result.targets[--result.first[number[graph->targets[edge]]]] = number[node];
    return result;
}

/* The nodes from `linked` on are in the forest. */
static uint32_t evaluate(struct forest *forest, uint32_t node, uint32_t linked)
{
    if (node < linked)
        return node;
    size_t depth = 0;
    for (uint32_t at = node; forest->ancestor[at] >= linked; at = forest->ancestor[at])
        forest->trail[depth++] = at;
    while (depth > 0) {
        uint32_t at = forest->trail[--depth], above = forest->ancestor[at];
        if (forest->semi[forest->best[above]] < forest->semi[forest->best[at]])
            forest->best[at] = forest->best[above];
        forest->ancestor[at] = forest->ancestor[above];
    }
    return forest->best[node];
}

/* Until a node's dominator is known, its place in `dominator` links the list of those with the same semidominator. */
static void solve(const struct hs_digraph *sources, struct forest *forest, uint32_t *dominator)
{
    uint32_t count = sources->node_count;
    g_autofree uint32_t *waiting = g_new(uint32_t, count);
    for (uint32_t node = 0; node < count; node++) {
        forest->semi[node] = forest->best[node] = node;
        waiting[node] = HS_NONE;
    }
    for (uint32_t node = count; node-- > 0;) {
        if (node % 65536 == 0)
            hs_progress("Finding dominators", count - node, count);
        for (uint32_t below = waiting[node], next; below != HS_NONE; below = next) {
            next = dominator[below];
            uint32_t best = evaluate(forest, below, node + 1);
            dominator[below] = forest->semi[best] < forest->semi[below] ? best : node;
        }
        if (node == 0)
            break;
        for (uint32_t edge = sources->first[node]; edge < sources->first[node + 1]; edge++) {
            uint32_t best = evaluate(forest, sources->targets[edge], node + 1);
            forest->semi[node] = MIN(forest->semi[node], forest->semi[best]);
        }
        dominator[node] = waiting[forest->semi[node]];
        waiting[forest->semi[node]] = node;
    }
    for (uint32_t node = 1; node < count; node++)
        if (dominator[node] != forest->semi[node])
            dominator[node] = dominator[dominator[node]];
}

struct hs_dominators hs_digraph_dominators(const struct hs_digraph *graph)
{
    uint32_t *number = g_new0(uint32_t, graph->node_count);
    g_autofree uint32_t *ancestor = g_new0(uint32_t, graph->node_count);
    struct hs_dominators result = {.order = g_new0(uint32_t, graph->node_count)};
    uint32_t count = result.reachable = search(graph, number, result.order, ancestor);
    struct hs_digraph sources = reverse(graph, number, count);

    g_autofree uint32_t *best = g_new0(uint32_t, count), *semi = g_new0(uint32_t, count);
    g_autofree uint32_t *trail = g_new0(uint32_t, count), *dominator = g_new0(uint32_t, count);
    solve(&sources, &(struct forest){ancestor, best, semi, trail}, dominator);
    hs_digraph_clear(&sources);

    result.parent = number; /* already HS_NONE where unreachable */
    result.parent[0] = HS_NONE;
    for (uint32_t node = 1; node < count; node++)
        result.parent[result.order[node]] = result.order[dominator[node]];
    return result;
}

void hs_dominators_clear(struct hs_dominators *dominators)
{
    g_clear_pointer(&dominators->parent, g_free);
    g_clear_pointer(&dominators->order, g_free);
}
