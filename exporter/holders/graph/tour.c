#include "exporter/holders/graph/tour.h"

#include <string.h>

#include "exporter/base/text.h"

enum { PREFETCH_DISTANCE = 16, LARGEST_HEADER = 64 };
/* Each family can take a pass over the graph. */
enum { MOST_FAMILIES = 8 };

/* A visit that waits for its turn. */
struct seed {
    struct hs_visit visit;
    uint32_t length;
};

/* Each node is in such a list at most once, since its first offer is its best. */
struct seeds {
    GArray *all;
    uint64_t *listed;
};

/* A parent, and the children that point back to it and that it reaches through one another. */
struct family {
    uint32_t node, position;
    uint32_t place; /* of its first edge to a child */
    uint64_t *children;
};

struct hs_tour_work {
    struct hs_digraph *graph;
    uint64_t *visited;
    uint8_t *lowest_inset; /* of each node; NULL if no pointer could be one past a header */
    uint8_t *pointers_to;  /* each node, as far as that type counts; NULL until needed */
    struct family families[MOST_FAMILIES];
    size_t family_count;
    struct seeds inner, doubtful;
    GArray *levels;       /* uint32_t: the position at which each but the first starts */
    uint32_t round;       /* the inner pointers on the paths that are being followed */
    uint32_t doubts_from; /* the same for the level of doubtful edges; HS_NONE until then */
};

static GArray *new_seeds(void)
{
    return g_array_new(false, false, sizeof(struct seed));
}

static uint8_t *find_lowest_insets(const struct hs_digraph *graph)
{
    uint32_t edge_count = graph->first[graph->node_count];
    bool any = false;
    for (uint32_t edge = 0; edge < edge_count && !any; edge++)
        any = hs_place_inset(graph->places[edge]) - 1 < LARGEST_HEADER;
    if (!any)
        return NULL;
    uint8_t *lowest = memset(hs_large_array(uint8_t, graph->node_count), UINT8_MAX, graph->node_count);
    for (uint32_t edge = 0; edge < edge_count; edge++) {
        uint32_t target = graph->targets[edge], inset = hs_place_inset(graph->places[edge]);
        if (!(target & HS_EDGE_DOUBTFUL))
            lowest[target] = (uint8_t)MIN(lowest[target], inset);
    }
    return lowest;
}

static void visit(struct hs_tour *search, struct hs_visit found)
{
    hs_bit_set(search->work->visited, found.node);
    search->visits[search->count++] = found;
    if (search->count % (1 << 18) == 0)
        hs_progress("Finding owners", search->count, search->work->graph->node_count);
}

void hs_tour_start(struct hs_tour *search, struct hs_digraph *graph)
{
    *search = (struct hs_tour){.visits = hs_large_array(struct hs_visit, graph->node_count),
                               .work = g_new(struct hs_tour_work, 1)};
    *search->work = (struct hs_tour_work){
        .graph = graph,
        .visited = hs_bits_new(graph->node_count),
        .lowest_inset = find_lowest_insets(graph),
        .inner = {new_seeds(), hs_bits_new(graph->node_count)},
        .doubtful = {new_seeds(), hs_bits_new(graph->node_count)},
        .levels = g_array_new(false, false, sizeof(uint32_t)),
        .doubts_from = HS_NONE,
    };
    visit(search, (struct hs_visit){0});
}

static void put_off(struct seeds *seeds, struct seed seed)
{
    if (hs_bit_is_set(seeds->listed, seed.visit.node))
        return;
    hs_bit_set(seeds->listed, seed.visit.node);
    g_array_append_val(seeds->all, seed);
}

void hs_tour_add_root(struct hs_tour *search, uint32_t node, uint32_t handicap)
{
    put_off(&search->work->inner, (struct seed){{.node = node}, handicap});
}

static bool is_inner(const struct hs_tour_work *work, struct hs_visit found)
{
    uint32_t inset = hs_place_inset(found.place);
    return inset && (inset > LARGEST_HEADER || inset > work->lowest_inset[found.node]);
}

static void follow_edges(struct hs_tour *search, uint32_t position, uint32_t length)
{
    struct hs_tour_work *work = search->work;
    const struct hs_digraph *graph = work->graph;
    if (position + 2 * PREFETCH_DISTANCE < search->count) {
        __builtin_prefetch(&graph->first[search->visits[position + 2 * PREFETCH_DISTANCE].node]);
        uint32_t soon = graph->first[search->visits[position + PREFETCH_DISTANCE].node];
        __builtin_prefetch(&graph->targets[soon]);
        __builtin_prefetch(&graph->places[soon]);
    }
    uint32_t node = search->visits[position].node;
    for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++) {
        uint32_t target = graph->targets[edge] & ~HS_EDGE_DOUBTFUL;
        if (hs_bit_is_set(work->visited, target))
            continue;
        struct seed seed = {{target, position, graph->places[edge]}, MIN(length + 1, HS_FAR_STEPS)};
        if (target != graph->targets[edge] && work->doubts_from == HS_NONE)
            put_off(&work->doubtful, seed);
        else if (work->round < HS_FAR_STEPS && is_inner(work, seed.visit))
            put_off(&work->inner, seed);
        else
            visit(search, seed.visit);
    }
}

static void sow(struct hs_tour *search, const struct seed *seed)
{
    if (!hs_bit_is_set(search->work->visited, seed->visit.node))
        visit(search, seed->visit);
}

static void follow_to_the_end(struct hs_tour *search, uint32_t next)
{
    for (; next < search->count; next++)
        follow_edges(search, next, HS_FAR_STEPS);
}

static bool points_to(const struct hs_digraph *graph, uint32_t node, uint32_t target)
{
    for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++)
        if (graph->targets[edge] == target)
            return true;
    return false;
}

static struct family find_family(const struct hs_tour *search, uint32_t parent)
{
    const struct hs_digraph *graph = search->work->graph;
    struct family family = {.node = parent, .children = hs_bits_new(graph->node_count)};
    while (search->visits[family.position].node != parent)
        family.position++;
    g_autofree uint64_t *seen = hs_bits_new(graph->node_count);
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof parent);
    g_array_append_val(queue, parent);
    hs_bit_set(seen, parent);
    for (guint next = 0; next < queue->len; next++) {
        uint32_t node = g_array_index(queue, uint32_t, next);
        for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++) {
            uint32_t child = graph->targets[edge];
            if (child & HS_EDGE_DOUBTFUL || hs_bit_is_set(seen, child))
                continue;
            hs_bit_set(seen, child);
            if (!points_to(graph, child, parent))
                continue;
            family.place = queue->len == 1 ? graph->places[edge] : family.place;
            hs_bit_set(family.children, child);
            g_array_append_val(queue, child);
        }
    }
    return family;
}

static bool may_be_parent(struct hs_tour_work *work, uint32_t node)
{
    const struct hs_digraph *graph = work->graph;
    if (node & HS_EDGE_DOUBTFUL || !hs_bit_is_set(work->visited, node))
        return false;
    if (!work->pointers_to) {
        work->pointers_to = hs_large_array(uint8_t, graph->node_count);
        for (uint32_t edge = 0; edge < graph->first[graph->node_count]; edge++) {
            uint8_t *count = &work->pointers_to[graph->targets[edge] & ~HS_EDGE_DOUBTFUL];
            *count += *count < UINT8_MAX;
        }
    }
    return work->pointers_to[node] > HS_FAR_STEPS;
}

static const struct family *family_of(struct hs_tour *search, uint32_t child)
{
    struct hs_tour_work *work = search->work;
    for (uint32_t edge = work->graph->first[child]; edge < work->graph->first[child + 1]; edge++) {
        uint32_t parent = work->graph->targets[edge];
        size_t i = 0;
        while (i < work->family_count && work->families[i].node != parent)
            i++;
        if (i == work->family_count && i < MOST_FAMILIES && may_be_parent(work, parent))
            work->families[work->family_count++] = find_family(search, parent);
        if (i < work->family_count && hs_bit_is_set(work->families[i].children, child))
            return &work->families[i];
    }
    return NULL;
}

static void go_on_from_far(struct hs_tour *search, uint32_t position)
{
    const struct family *family = family_of(search, search->visits[position].node);
    uint32_t beyond = search->count;
    follow_edges(search, position, HS_FAR_STEPS);
    for (struct hs_visit *found = search->visits + beyond; family && found < search->visits + search->count; found++)
        if (hs_bit_is_set(family->children, found->node))
            *found = (struct hs_visit){found->node, family->position, family->place};
    follow_to_the_end(search, beyond);
}

/* Goes breadth first. Each seed joins when the search has come as far as its own path is long. */
static void grow(struct hs_tour *search, const GArray *seeds)
{
    const struct seed *seed = (const struct seed *)seeds->data;
    uint32_t sown = 0, next = search->count, near = search->work->round < HS_FAR_STEPS ? HS_FAR_STEPS : 0;
    for (uint32_t length = 0; length < near; length++) {
        for (; sown < seeds->len && seed[sown].length <= length; sown++)
            sow(search, &seed[sown]);
        for (uint32_t end = search->count; next < end; next++)
            follow_edges(search, next, length);
    }
    for (uint32_t end = search->count; next < end; next++)
        go_on_from_far(search, next);
    for (; sown < seeds->len; sown++) {
        uint32_t beyond = search->count;
        sow(search, &seed[sown]);
        follow_to_the_end(search, beyond);
    }
}

/* Each round takes the paths with one more inner pointer. */
void hs_tour_spread(struct hs_tour *search)
{
    struct seeds *inner = &search->work->inner;
    g_autoptr(GArray) round = new_seeds();
    for (search->work->round = 0; inner->all->len; search->work->round++) {
        GArray *done = g_array_set_size(round, 0);
        round = inner->all;
        inner->all = done;
        grow(search, round);
    }
}

void hs_tour_next_level(struct hs_tour *search)
{
    if (search->count > 1)
        g_array_append_val(search->work->levels, search->count);
}

void hs_tour_follow_doubts(struct hs_tour *search)
{
    hs_tour_next_level(search);
    search->work->doubts_from = search->count;
    search->work->round = 0;
    grow(search, search->work->doubtful.all);
    hs_tour_spread(search);
}

static uint32_t level_start(const GArray *levels, uint32_t position)
{
    for (guint i = levels->len; i-- > 0;)
        if (g_array_index(levels, uint32_t, i) <= position)
            return g_array_index(levels, uint32_t, i);
    return 0;
}

static void drop_edges(const struct hs_tour *search)
{
    const struct hs_tour_work *work = search->work;
    struct hs_digraph *graph = work->graph;
    uint32_t kept = 0, edge = 0;
    for (uint32_t node = 0; node < graph->node_count; node++) {
        uint32_t start = level_start(work->levels, search->position[node]);
        if (search->position[node] == HS_NONE)
            edge = graph->first[node + 1];
        for (; edge < graph->first[node + 1]; edge++) {
            uint32_t target = graph->targets[edge] & ~HS_EDGE_DOUBTFUL;
            uint32_t least = target == graph->targets[edge] ? start : MAX(start, work->doubts_from);
            if (least == 0 || search->position[target] >= least)
                graph->targets[kept++] = target;
        }
        graph->first[node + 1] = kept;
    }
}

void hs_tour_settle(struct hs_tour *search)
{
    struct hs_tour_work *work = search->work;
    size_t node_count = work->graph->node_count;
    hs_progress("Finding owners", 1, 1);
    g_clear_pointer(&work->graph->places, g_free);
    search->position = memset(hs_large_array(uint32_t, node_count), 0xff, node_count * sizeof(uint32_t));
    for (uint32_t position = 0; position < search->count; position++)
        search->position[search->visits[position].node] = position;
    drop_edges(search);

    void *arrays[] = {work->visited, work->pointers_to, work->lowest_inset, work->inner.listed, work->doubtful.listed};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_free(arrays[i]);
    for (size_t i = 0; i < work->family_count; i++)
        g_free(work->families[i].children);
    g_array_unref(work->inner.all);
    g_array_unref(work->doubtful.all);
    g_array_unref(work->levels);
    g_clear_pointer(&search->work, g_free);
}

void hs_tour_clear(struct hs_tour *search)
{
    g_clear_pointer(&search->visits, g_free);
    g_clear_pointer(&search->position, g_free);
}
