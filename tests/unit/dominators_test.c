/* The graph algorithms of `holders`, against brute force on seeded random graphs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/holders/graph/tour.h"

enum { MAX_NODES = 60, GRAPHS = 3000 };

/* The origin leads to `roots` nodes, which nothing else points to. Near targets make the graph deep. */
static struct hs_digraph random_graph(uint32_t seed, uint32_t *roots)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int count = g_rand_int_range(random, 10, MAX_NODES), most_edges = g_rand_int_range(random, 2, 6);
    int first_block = g_rand_int_range(random, 2, 9), spread = seed % 2 ? count : 4;
    struct hs_digraph graph = {(uint32_t)count, g_new0(uint32_t, count + 1), g_new0(uint32_t, 8 * count),
                               g_new0(uint32_t, 8 * count)};
    uint32_t edges = 0;
    for (int node = 0; node < count; node++) {
        for (int i = 0, wanted = node ? g_rand_int_range(random, 0, most_edges + 1) : first_block - 1; i < wanted;
             i++) {
            int near = node + g_rand_int_range(random, -spread, spread + 1) + 2 * count;
            graph.targets[edges++] = (uint32_t)(node ? first_block + near % (count - first_block) : i + 1);
        }
        graph.first[node + 1] = edges;
    }
    *roots = (uint32_t)first_block - 1;
    return graph;
}

/* Each node's distance from `start` when `removed` is gone, or HS_NONE. */
static void distances(const struct hs_digraph *graph, uint32_t start, uint32_t removed, uint32_t distance[MAX_NODES])
{
    memset(distance, 0xff, MAX_NODES * sizeof *distance);
    distance[start] = start == removed ? HS_NONE : 0;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t node = 0; node < graph->node_count; node++) {
            for (uint32_t edge = graph->first[node]; distance[node] != HS_NONE && edge < graph->first[node + 1];
                 edge++) {
                uint32_t target = graph->targets[edge];
                if (target != removed && distance[node] + 1 < distance[target]) {
                    distance[target] = distance[node] + 1;
                    changed = true;
                }
            }
        }
    }
}

static bool is_above(const struct hs_dominators *dominators, uint32_t upper, uint32_t node)
{
    while (node != HS_NONE && node != upper)
        node = dominators->parent[node];
    return node == upper;
}

static void a_node_dominates_what_is_lost_without_it(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < GRAPHS; seed++) {
        uint32_t roots, whole[MAX_NODES], without[MAX_NODES], reachable = 0;
        struct hs_digraph graph = random_graph(seed, &roots);
        struct hs_dominators dominators = hs_digraph_dominators(&graph);
        distances(&graph, 0, HS_NONE, whole);
        for (uint32_t removed = 0; removed < graph.node_count; removed++) {
            reachable += whole[removed] != HS_NONE;
            distances(&graph, 0, removed, without);
            for (uint32_t node = 0; node < graph.node_count; node++)
                if (node != removed)
                    assert_int_equal(is_above(&dominators, removed, node),
                                     whole[node] != HS_NONE && without[node] == HS_NONE);
        }
        assert_int_equal(dominators.reachable, reachable);
        bool seen[MAX_NODES] = {true};
        for (uint32_t i = 1; i < reachable; i++) {
            assert_true(seen[dominators.parent[dominators.order[i]]]);
            seen[dominators.order[i]] = true;
        }
        hs_dominators_clear(&dominators);
        hs_digraph_clear(&graph);
    }
}

static void sets_name_the_roots_that_reach_a_node(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < GRAPHS; seed++) {
        uint32_t roots, distance[MAX_NODES], found[MAX_NODES] = {0};
        struct hs_digraph graph = random_graph(seed, &roots);
        g_autoptr(GArray) sets = g_array_new(false, false, sizeof(struct hs_root_set));
        g_autofree uint32_t *set_of = hs_digraph_reaching_roots(&graph, sets);
        for (uint32_t root = 1; root <= roots; root++) {
            distances(&graph, root, HS_NONE, distance);
            for (uint32_t node = roots + 1; node < graph.node_count; node++)
                if (distance[node] != HS_NONE && found[node]++ < HS_MAX_SHARERS)
                    assert_int_equal(g_array_index(sets, struct hs_root_set, set_of[node]).roots[found[node] - 1],
                                     root);
        }
        for (uint32_t node = roots + 1; node < graph.node_count; node++)
            assert_int_equal(g_array_index(sets, struct hs_root_set, set_of[node]).count,
                             MIN(found[node], HS_MAX_SHARERS + 1));
        hs_digraph_clear(&graph);
    }
}

/* Longer than any path, so that a cost orders paths by their inner pointers first. */
enum { INNER_COST = 1000 };

static uint32_t step_cost(uint32_t place)
{
    return 1 + (place == HS_DEEP_INSET ? INNER_COST : 0);
}

/* Lowers the costs of the nodes that `taken` leaves, until no edge can. */
static void relax(const struct hs_digraph *graph, const bool *taken, uint32_t *cost)
{
    for (int round = 0; round < MAX_NODES; round++)
        for (uint32_t node = 1; node < graph->node_count; node++)
            for (uint32_t edge = graph->first[node]; edge < graph->first[node + 1]; edge++)
                if (cost[node] != HS_NONE && !taken[node] && !taken[graph->targets[edge]])
                    cost[graph->targets[edge]] =
                        MIN(cost[graph->targets[edge]], cost[node] + step_cost(graph->places[edge]));
}

/* The odd roots are of the first rank. A root's handicap is its number. */
static void each_node_gets_the_cheapest_path_of_the_first_rank_that_reaches_it(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < GRAPHS; seed++) {
        uint32_t roots, cost[MAX_NODES], found[MAX_NODES] = {0}, rank_of[MAX_NODES] = {0}, found_rank[MAX_NODES] = {0};
        bool taken[MAX_NODES] = {0};
        struct hs_digraph graph = random_graph(seed, &roots);
        for (uint32_t edge = roots; edge < graph.first[graph.node_count]; edge++)
            graph.places[edge] = (edge + seed) % 3 ? 0 : HS_DEEP_INSET;
        memset(cost, 0xff, sizeof cost);
        struct hs_tour search;
        hs_tour_start(&search, &graph);
        for (uint32_t rank = 1; rank <= 2; rank++) {
            for (uint32_t root = rank; root <= roots; root += 2)
                hs_tour_add_root(&search, root, cost[root] = root);
            hs_tour_spread(&search);
            relax(&graph, taken, cost);
            for (uint32_t node = 1; node < graph.node_count; node++) {
                rank_of[node] = taken[node] ? rank_of[node] : rank;
                taken[node] = cost[node] != HS_NONE;
            }
        }
        hs_tour_settle(&search);
        for (uint32_t position = 1; position < search.count; position++) {
            struct hs_visit visit = search.visits[position];
            uint32_t parent = search.visits[visit.parent].node;
            found[visit.node] = parent ? found[parent] + step_cost(visit.place) : visit.node;
            found_rank[visit.node] = parent ? found_rank[parent] : 2 - visit.node % 2;
            assert_int_equal(found_rank[visit.node], rank_of[visit.node]);
        }
        for (uint32_t node = 1; node < graph.node_count; node++)
            if (cost[node] == HS_NONE || cost[node] % INNER_COST < HS_FAR_STEPS)
                assert_int_equal(search.position[node] == HS_NONE ? HS_NONE : found[node], cost[node]);
        hs_tour_clear(&search);
        hs_digraph_clear(&graph);
    }
}

/* Nodes 1 and 2 are the roots. */
static struct hs_tour search_from_two_roots(struct hs_digraph *graph, bool are_two_levels)
{
    struct hs_tour search;
    if (!graph->places)
        graph->places = g_new0(uint32_t, graph->first[graph->node_count]);
    hs_tour_start(&search, graph);
    hs_tour_add_root(&search, 1, 0);
    if (are_two_levels) {
        hs_tour_spread(&search);
        hs_tour_next_level(&search);
    }
    hs_tour_add_root(&search, 2, 0);
    hs_tour_spread(&search);
    hs_tour_follow_doubts(&search);
    hs_tour_settle(&search);
    return search;
}

static void assert_dominators(struct hs_digraph graph, bool are_two_levels, const uint32_t *expected)
{
    struct hs_tour search = search_from_two_roots(&graph, are_two_levels);
    struct hs_dominators dominators = hs_digraph_dominators(&graph);
    assert_memory_equal(dominators.parent, expected, graph.node_count * sizeof *expected);
    hs_dominators_clear(&dominators);
    hs_tour_clear(&search);
}

static void a_doubtful_edge_counts_only_as_the_last_resort(G_GNUC_UNUSED void **state)
{
    /* Root 1 surely holds 3. Root 2 has doubtful edges to 3 and to 4, which points to 3 and 5. */
    uint32_t first[] = {0, 2, 3, 5, 5, 7, 7}, targets[] = {1, 2, 3, 3 | HS_EDGE_DOUBTFUL, 4 | HS_EDGE_DOUBTFUL, 3, 5};
    assert_dominators((struct hs_digraph){6, first, targets, NULL}, false, (uint32_t[]){HS_NONE, 0, 0, 1, 2, 4});
}

static void a_later_level_shares_nothing_with_an_earlier_one(G_GNUC_UNUSED void **state)
{
    for (int two_levels = 0; two_levels <= 1; two_levels++) {
        uint32_t first[] = {0, 2, 3, 5, 5, 7, 7}, targets[] = {1, 2, 3, 3, 4, 3, 5};
        assert_dominators((struct hs_digraph){6, first, targets, NULL}, two_levels,
                          (uint32_t[]){HS_NONE, 0, 0, two_levels ? 1 : 0, 2, 4});
    }
}

static void a_pointer_past_a_header_is_one_to_the_start(G_GNUC_UNUSED void **state)
{
    /* Root 1 points into 4, and root 2 reaches it through 3. */
    static const uint32_t cases[][3] = {{40, 16, 3}, {16, 16, 1}, {16, 0, 3}, {400, 200, 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint32_t first[] = {0, 2, 3, 4, 5, 5}, targets[] = {1, 2, 4, 3, 4};
        uint32_t places[] = {0, 0, cases[i][0], 0, cases[i][1]};
        struct hs_digraph graph = {5, first, targets, g_memdup2(places, sizeof places)};
        struct hs_tour search = search_from_two_roots(&graph, false);
        assert_int_equal(search.visits[search.visits[search.position[4]].parent].node, cases[i][2]);
        hs_tour_clear(&search);
    }
}

static void a_long_list_is_not_halved_by_a_pointer_to_its_other_end(G_GNUC_UNUSED void **state)
{
    enum { FIRST = 3, LAST = 1002 };
    for (uint32_t inset = 0; inset <= HS_DEEP_INSET; inset += HS_DEEP_INSET) {
        uint32_t first[LAST + 2] = {0, 2, 3, 4}, targets[2 * LAST] = {1, 2, FIRST, LAST}, root_at[LAST + 1], second = 0;
        struct hs_digraph graph = {LAST + 1, first, targets, g_new0(uint32_t, 2 * LAST)};
        for (uint32_t node = FIRST, edge = 4; node <= LAST; first[++node] = edge) {
            graph.places[edge] = graph.places[edge + 1] = inset;
            targets[edge++] = MAX(node - 1, FIRST);
            targets[edge++] = MIN(node + 1, LAST);
        }
        struct hs_tour search = search_from_two_roots(&graph, false);
        for (uint32_t position = 1; position < search.count; position++) {
            struct hs_visit visit = search.visits[position];
            root_at[position] = visit.parent ? root_at[visit.parent] : visit.node;
            second += visit.parent && root_at[position] == 2;
        }
        assert_int_equal(search.count, LAST + 1);
        assert_int_equal(second, HS_FAR_STEPS);
        hs_tour_clear(&search);
    }
}

static void a_long_list_goes_to_the_root_that_its_elements_point_back_to(G_GNUC_UNUSED void **state)
{
    /* Root 1 is a stray pointer into the list. Root 2 points to its parent. */
    enum { PARENT = 3, MIDDLE = 200, LAST = 1002 };
    uint32_t first[LAST + 2] = {0, 2, 3, 4}, targets[3 * LAST + 4] = {1, 2, MIDDLE, PARENT}, root_at[LAST + 1];
    for (uint32_t node = PARENT, edge = 4; node <= LAST; first[++node] = edge) {
        targets[edge++] = MAX(node - 1, PARENT);
        targets[edge++] = MIN(node + 1, LAST);
        targets[edge++] = PARENT;
    }
    struct hs_digraph graph = {LAST + 1, first, targets, NULL};
    struct hs_tour search = search_from_two_roots(&graph, false);
    for (uint32_t position = 1; position < search.count; position++) {
        struct hs_visit visit = search.visits[position];
        root_at[position] = visit.parent ? root_at[visit.parent] : visit.node;
    }
    assert_int_equal(root_at[search.position[LAST]], 2);
    assert_int_equal(root_at[search.position[MIDDLE - HS_FAR_STEPS - 1]], 2);
    assert_int_equal(root_at[search.position[MIDDLE]], 1);
    hs_tour_clear(&search);
}

/* The edge back makes path compression go all the way too. */
static void a_ring_of_ten_million_overflows_no_stack(G_GNUC_UNUSED void **state)
{
    enum { COUNT = 10000000 };
    struct hs_digraph graph = {COUNT, g_new(uint32_t, COUNT + 1), g_new(uint32_t, COUNT), NULL};
    for (uint32_t node = 0; node <= COUNT; node++)
        graph.first[node] = node;
    for (uint32_t node = 0; node < COUNT; node++)
        graph.targets[node] = node + 1 < COUNT ? node + 1 : 2;
    struct hs_tour search = search_from_two_roots(&graph, false);
    assert_int_equal(search.count, COUNT);
    hs_tour_clear(&search);
    struct hs_dominators dominators = hs_digraph_dominators(&graph);
    assert_int_equal(dominators.parent[2], 1);
    assert_int_equal(dominators.parent[COUNT - 1], COUNT - 2);
    hs_dominators_clear(&dominators);
    hs_digraph_clear(&graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_dominates_what_is_lost_without_it),
        cmocka_unit_test(sets_name_the_roots_that_reach_a_node),
        cmocka_unit_test(each_node_gets_the_cheapest_path_of_the_first_rank_that_reaches_it),
        cmocka_unit_test(a_later_level_shares_nothing_with_an_earlier_one),
        cmocka_unit_test(a_pointer_past_a_header_is_one_to_the_start),
        cmocka_unit_test(a_doubtful_edge_counts_only_as_the_last_resort),
        cmocka_unit_test(a_long_list_is_not_halved_by_a_pointer_to_its_other_end),
        cmocka_unit_test(a_long_list_goes_to_the_root_that_its_elements_point_back_to),
        cmocka_unit_test(a_ring_of_ten_million_overflows_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
