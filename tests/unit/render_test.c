/* The tables behind a flame graph. What a reader sees is tested in a browser, by tests/viewer.bats. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "exporter/render/flamegraph.h"
#include "exporter/render/tree.h"

static uint32_t common_start(const uint32_t *first, uint32_t first_depth, const uint32_t *second, uint32_t second_depth)
{
    uint32_t shared = 0;
    while (shared < MIN(first_depth, second_depth) && first[shared] == second[shared])
        shared++;
    return shared;
}

static void stacks_are_stored_once_and_share_their_longest_start(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct hs_stack_table table;
    hs_stack_table_init(&table);
    for (int round = 0; round < 2000; round++) {
        uint32_t numbers[7], depth = (uint32_t)g_rand_int_range(random, 0, 8), count = table.stacks->len;
        for (uint32_t i = 0; i < depth; i++)
            numbers[i] = (uint32_t)g_rand_int_range(random, 0, 3);
        uint32_t expected = count, longest = 0;
        for (uint32_t i = 0; i < count; i++) {
            const struct hs_stored_stack *known = hs_stack_table_get(&table, i);
            uint32_t shared = common_start(numbers, depth, hs_stack_numbers(&table, known), known->depth);
            longest = MAX(longest, shared);
            expected = shared == depth && known->depth == depth ? i : expected;
        }
        assert_int_equal(hs_stack_table_add(&table, numbers, depth), expected);
        if (expected < count)
            continue;
        const struct hs_stored_stack *added = hs_stack_table_get(&table, expected);
        const struct hs_stored_stack *base = hs_stack_table_get(&table, added->base);
        assert_int_equal(added->shared, longest);
        assert_int_equal(common_start(numbers, depth, hs_stack_numbers(&table, base), base->depth), longest);
    }
    hs_stack_table_clear(&table);
}

/* Samples `first` to `last` of 1,000 bytes each, with a variance of 1, all on one stack. */
static struct hs_profile *samples(const char *process, uint64_t first, uint64_t last)
{
    struct hs_profile *profile = hs_profile_new_heap(1000);
    hs_profile_add_fact(profile, "process", "%s", process);
    uint32_t location = hs_profile_named_location(profile, "work", "work.c", 1);
    for (uint64_t id = first; id <= last; id++) {
        struct hs_sample *sample = hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1);
        sample->id = id;
        sample->values[HS_INUSE_SPACE] = 1000;
        hs_sample_set_variance(profile, sample, HS_INUSE_SPACE, 1);
    }
    return profile;
}

static void check_diff(struct hs_profile *old, struct hs_profile *new, unsigned rows, double variance)
{
    g_autoptr(hs_graph) graph = hs_graph_new(new);
    hs_graph_add_moment(graph, old);
    hs_graph_add_moment(graph, new);
    hs_graph_finish(graph);
    g_autoptr(GArray) boxes = hs_tree_build(graph, 0, 10).boxes;
    struct hs_amounts work = g_array_index(boxes, struct hs_box, 1).amounts;
    assert_int_equal(graph->rows->len, rows);
    assert_int_equal(work.before, 1000 * old->sample_count);
    assert_int_equal(work.after, 1000 * new->sample_count);
    assert_int_equal(work.variance, variance);
    hs_profile_free(old);
    hs_profile_free(new);
}

static void only_survivors_of_one_process_cancel(void **state G_GNUC_UNUSED)
{
    check_diff(samples("a", 1, 10), samples("a", 1, 10), 1, 0);
    check_diff(samples("a", 1, 10), samples("a", 4, 15), 3, 3 + 5);
    check_diff(samples("a", 1, 10), samples("a", 11, 20), 2, 20);
    check_diff(samples("a", 1, 10), samples("b", 1, 10), 2, 20);
}

static void a_still_picture_keeps_the_widest_boxes(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = hs_profile_new_heap(0);
    for (int size = 1; size <= 100; size++) {
        g_autofree char *name = g_strdup_printf("size%d", size);
        uint32_t location = hs_profile_named_location(profile, name, "", 0);
        hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1)->values[HS_INUSE_SPACE] = size;
    }
    g_autoptr(hs_graph) graph = hs_graph_new(profile);
    hs_graph_add_moment(graph, profile);
    hs_graph_finish(graph);
    g_autoptr(GArray) boxes = hs_tree_build(graph, 0, 4).boxes;
    assert_int_equal(boxes->len, 4);
    assert_int_equal(g_array_index(boxes, struct hs_box, 3).left, 100 + 99);
    assert_int_equal(g_array_index(boxes, struct hs_box, 3).amounts.width, 98);
}

static void odd_profiles_draw(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) typeless = hs_profile_new();
    g_autoptr(hs_profile) extreme = samples("\xff", 1, 3);
    extreme->samples[0].values[HS_INUSE_SPACE] = extreme->samples[1].values[HS_INUSE_SPACE] = INT64_MIN;
    extreme->samples[2].depth = 0;
    extreme->time = INT64_MAX;
    const struct hs_profile *profiles[] = {typeless, extreme};
    struct hs_flamegraph_options options = {.format = HS_FLAMEGRAPH_SVG, .title = "bad \xff byte"};
    for (size_t i = 0; i < G_N_ELEMENTS(profiles); i++) {
        g_autoptr(GString) alone = hs_flamegraph(profiles[i], &options);
        g_autoptr(GString) diff = hs_flamegraph_diff(profiles[1 - i], profiles[i], &options);
        assert_true(g_utf8_validate(alone->str, -1, NULL) && g_utf8_validate(diff->str, -1, NULL));
        assert_int_equal(strstr(alone->str, "<title>work (") != NULL, profiles[i] == extreme);
        assert_int_equal(strstr(diff->str, "<title>work (") != NULL, profiles[i] == extreme);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_are_stored_once_and_share_their_longest_start),
        cmocka_unit_test(only_survivors_of_one_process_cancel),
        cmocka_unit_test(a_still_picture_keeps_the_widest_boxes),
        cmocka_unit_test(odd_profiles_draw),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
