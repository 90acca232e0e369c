/* Lengauer and Tarjan's algorithm, with path compression. Inside, a node is its number in depth-first order. */
#include "exporter/base/text.h"
#include "exporter/holders/graph/graph.h"

enum { PREFETCH_DISTANCE = 16 };

struct vertex {
    uint32_t ancestor; /* starts as the depth-first parent */
    uint32_t semi;
    uint32_t best, best_semi; /* the node with the least semidominator on the compressed path, and that */
};

struct forest {
    struct vertex *vertices;
    uint32_t *trail;
};

/* Fills `number`, `order` and the ancestors, and returns how many nodes it reached. */
static uint32_t search(const struct hs_digraph *graph, uint32_t *number, uint32_t *order, struct vertex *vertices)
{
    g_autofree uint32_t *next_edge = hs_large_array(uint32_t, graph->node_count);
    for (uint32_t node = 0; node < graph->node_count; node++)
        number[node] = HS_NONE;
    number[0] = order[0] = 0;
    vertices[0].ancestor = HS_NONE;
    next_edge[0] = graph->first[0];
    uint32_t count = 1;
    for (uint32_t at = 0; at != HS_NONE;) {
        if (next_edge[at] == graph->first[order[at] + 1]) {
            at = vertices[at].ancestor;
            continue;
        }
        uint32_t target = graph->targets[next_edge[at]++];
        if (number[target] != HS_NONE)
            continue;
        number[target] = count;
        order[count] = target;
        vertices[count].ancestor = at;
        next_edge[count] = graph->first[target];
        at = count++;
        for (uint32_t edge = next_edge[at];
             edge < MIN(graph->first[target + 1], (uint64_t)next_edge[at] + PREFETCH_DISTANCE); edge++) {
            __builtin_prefetch(&number[graph->targets[edge]]);
            __builtin_prefetch(&graph->first[graph->targets[edge]]);
        }
    }
    return count;
}

static struct hs_digraph reverse(const struct hs_digraph *graph, const uint32_t *number, uint32_t count)
{
    struct hs_digraph result = {.node_count = count, .first = hs_large_array(uint32_t, (size_t)count + 1)};
    for (uint32_t node = 0; node < graph->node_count; node++)
        for (uint32_t edge = graph->first[node]; number[node] != HS_NONE && edge < graph->first[node + 1]; edge++)
            result.first[number[graph->targets[edge]]]++;
    for (uint32_t node = 1; node <= count; node++)
        result.first[node] += result.first[node - 1];
    result.targets = hs_large_array(uint32_t, (size_t)result.first[count] + 1);
    for (uint32_t node = 0; node < graph->node_count; node++)
        for (uint32_t edge = graph->first[node]; number[node] != HS_NONE && edge < graph->first[node + 1]; edge++)
            result.targets[--result.first[number[graph->targets[edge]]]] = number[node];
    return result;
}

/* The nodes from `linked` on are in the forest, and `node` is one. */
static const struct vertex *evaluate(struct forest *forest, uint32_t node, uint32_t linked)
{
    struct vertex *vertices = forest->vertices;
    size_t depth = 0;
    for (uint32_t at = node; vertices[at].ancestor >= linked; at = vertices[at].ancestor)
        forest->trail[depth++] = at;
    while (depth > 0) {
        struct vertex *vertex = &vertices[forest->trail[--depth]], *above = &vertices[vertex->ancestor];
        if (above->best_semi < vertex->best_semi) {
            vertex->best = above->best;
            vertex->best_semi = above->best_semi;
        }
        vertex->ancestor = above->ancestor;
    }
    return &vertices[node];
}

static uint32_t semidominator(const struct hs_digraph *sources, struct forest *forest, uint32_t node)
{
    uint32_t semi = node;
    for (uint32_t edge = sources->first[node + 1]; edge-- > sources->first[node];) {
        if (edge >= 2 * PREFETCH_DISTANCE) {
            const struct vertex *soon = &forest->vertices[sources->targets[edge - PREFETCH_DISTANCE]];
            __builtin_prefetch(&forest->vertices[soon->ancestor == HS_NONE ? 0 : soon->ancestor]);
            __builtin_prefetch(&forest->vertices[sources->targets[edge - 2 * PREFETCH_DISTANCE]]);
        }
        uint32_t source = sources->targets[edge];
        uint32_t candidate = source <= node ? source : evaluate(forest, source, node + 1)->best_semi;
        semi = MIN(semi, candidate);
    }
    return semi;
}

/* Until a node's dominator is known, its place in `dominator` links the list of those with the same semidominator. */
static void solve(const struct hs_digraph *sources, struct forest *forest, uint32_t *dominator)
{
    uint32_t count = sources->node_count;
    struct vertex *vertices = forest->vertices;
    g_autofree uint32_t *waiting = hs_large_array(uint32_t, count); /* 0 ends a list */
    for (uint32_t node = count; node-- > 0;) {
        if (node % 65536 == 0)
            hs_progress("Finding dominators", count - node, count);
        for (uint32_t below = waiting[node], next; below; below = next) {
            next = dominator[below];
            const struct vertex *vertex = evaluate(forest, below, node + 1);
            dominator[below] = vertex->best_semi < node ? vertex->best : node;
        }
        if (node == 0)
            break;
        uint32_t semi = semidominator(sources, forest, node);
        vertices[node] = (struct vertex){vertices[node].ancestor, semi, node, semi};
        dominator[node] = waiting[semi];
        waiting[semi] = node;
    }
    for (uint32_t node = 1; node < count; node++)
        if (dominator[node] != vertices[node].semi)
            dominator[node] = dominator[dominator[node]];
}

struct hs_dominators hs_digraph_dominators(const struct hs_digraph *graph)
{
    uint32_t *number = hs_large_array(uint32_t, graph->node_count);
    g_autofree struct vertex *vertices = hs_large_array(struct vertex, graph->node_count);
    struct hs_dominators result = {.order = hs_large_array(uint32_t, graph->node_count)};
    uint32_t count = result.reachable = search(graph, number, result.order, vertices);
    struct hs_digraph sources = reverse(graph, number, count);

    g_autofree uint32_t *trail = hs_large_array(uint32_t, count), *dominator = hs_large_array(uint32_t, count);
    solve(&sources, &(struct forest){vertices, trail}, dominator);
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
