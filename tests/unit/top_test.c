/* Sums by function, their intervals, and the split of RSS. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/analysis/coverage.h"
#include "exporter/analysis/top.h"
#include "exporter/profile/variance.h"
#include "tests/unit/simulation.h"

enum { INTERVAL = 512 * 1024, MB = 1000 * 1000 };

struct mixture {
    double small_size, small_count, large_size, large_count;
};

static struct hs_profile *profile_of(struct mixture mixture, uint32_t seed, double interval)
{
    g_autoptr(simulation) program = simulation_new(seed, 1, interval);
    simulation_allocate(
        program, "main;walk;walk;fill",
        (struct allocations){.bytes = mixture.small_size * mixture.small_count, .size = mixture.small_size});
    if (mixture.large_count)
        simulation_allocate(
            program, "main;walk;walk;fill",
            (struct allocations){.bytes = mixture.large_size * mixture.large_count, .size = mixture.large_size});
    return simulation_profile(program, 1, "periodic");
}

static bool holds(const struct hs_profile *profile, uint32_t type, double truth)
{
    g_autoptr(hs_top) top = hs_top_new(profile, type);
    struct hs_interval interval = hs_estimate_interval(top->total);
    return (double)interval.low <= truth && truth <= (double)interval.high;
}

/* Counts are whole numbers, so any one truth may be held a little more or less often; each case takes a range. */
static void intervals_hold_the_truth_95_times_in_100(void **state G_GNUC_UNUSED)
{
    enum { RUNS = 1500 };
    const struct mixture mixtures[] = {
        {32, 1e6, 0, 0}, {32, 1e5, 0, 0}, {64, 3e5, 3e5, 60}, {5e5, 100, 0, 0}, {5e5, 20, 0, 0}, {100, 1e5, 2e7, 10},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(mixtures); i++) {
        unsigned bytes_held = 0, objects_held = 0;
        for (uint32_t run = 0; run < RUNS; run++) {
            struct mixture mixture = mixtures[i];
            mixture.small_count = round(mixture.small_count * (1 + (double)run / RUNS));
            g_autoptr(hs_profile) profile = profile_of(mixture, run, INTERVAL);
            bytes_held += holds(profile, HS_INUSE_SPACE,
                                mixture.small_size * mixture.small_count + mixture.large_size * mixture.large_count);
            objects_held += holds(profile, HS_ALLOC_OBJECTS, mixture.small_count + mixture.large_count);
        }
        print_message("case %zu: bytes %.1f%%, objects %.1f%%\n", i, 100.0 * bytes_held / RUNS,
                      100.0 * objects_held / RUNS);
        assert_in_range(bytes_held, 0.93 * RUNS, 0.97 * RUNS);
        assert_in_range(objects_held, 0.93 * RUNS, 0.97 * RUNS);
    }
}

static void recursion_counts_once_and_all_samples_are_exact(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = profile_of((struct mixture){100, 50, 0, 0}, 1, 1);
    g_autoptr(hs_top) top = hs_top_new(profile, HS_INUSE_SPACE);
    assert_int_equal(top->row_count, 3);
    assert_string_equal(top->rows[0].function, "fill");
    for (uint32_t i = 0; i < top->row_count; i++) {
        struct hs_interval interval = hs_estimate_interval(top->rows[i].cumulative);
        assert_int_equal(top->rows[i].flat, i ? 0 : 5000);
        assert_true(top->rows[i].cumulative.value == 5000 && interval.low == 5000 && interval.high == 5000);
    }
}

static struct hs_profile *holding(const char *heap, int64_t bytes, const char *facts)
{
    struct hs_profile *profile = hs_profile_new_heap(INTERVAL);
    struct hs_sample *row = hs_profile_add_sample(profile, hs_profile_allocate(profile, 0), 0);
    row->heap = hs_profile_string(profile, heap);
    row->values[HS_INUSE_SPACE] = bytes;
    row->values[HS_INUSE_OBJECTS] = bytes / 100;
    g_auto(GStrv) words = g_strsplit_set(facts, " =", -1);
    for (char **word = words; *word; word += 2)
        hs_profile_add_fact(profile, word[0], "%s000000", word[1]);
    return profile;
}

static void a_profile_without_variances_gets_them_from_its_period(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = holding("", 100 * INTERVAL, "");
    hs_profile_assume_variances(profile);
    assert_float_equal(sqrt(hs_sample_variance(profile->samples, HS_INUSE_SPACE)), 10 * INTERVAL, 1000);
}

static void rss_is_split_without_counting_twice(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) plain = holding("malloc", 100 * MB, "rss=200 rss_files=20 rss_stacks=5 mapped=50");
    struct hs_coverage split = hs_coverage_of(plain);
    g_autofree char *text = hs_coverage_describe(&split);
    assert_string_equal(text, "RSS 200.0 MB = 100.0 MB sampled heaps + 50.0 MB direct mappings + 5.0 MB stacks + "
                              "20.0 MB files + 25.0 MB other");
    assert_int_equal(split.explained, 150 * MB);
    assert_false(split.mostly_unseen);

    g_autoptr(hs_profile) collected = holding("gc", 100 * MB, "rss=200 mapped=900 rss_mappings=30");
    assert_int_equal(hs_coverage_of(collected).explained, 130 * MB);
    g_autoptr(hs_profile) pooled = holding("pool", 100 * MB, "rss=200 mapped=100");
    assert_int_equal(hs_coverage_of(pooled).explained, 100 * MB);
    g_autoptr(hs_profile) untouched = holding("malloc", 900 * MB, "rss=200 rss_files=20 mapped=50");
    assert_int_equal(hs_coverage_of(untouched).explained, 180 * MB);
}

static void unseen_memory_gets_advice(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) unseen = holding("malloc", 200 * MB, "rss=2000 peak=210");
    assert_non_null(strstr(hs_coverage_of(unseen).advice, "--heap mmap"));
    g_autoptr(hs_profile) shrunk = holding("malloc", 200 * MB, "rss=2000 peak=1900");
    assert_non_null(strstr(hs_coverage_of(shrunk).advice, "malloc_trim"));
    g_autoptr(hs_profile) tiny = holding("malloc", 0, "rss=3");
    assert_null(hs_coverage_of(tiny).advice);
}

static void losses_and_a_wider_interval_are_told(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile =
        holding("malloc", 0, "sample_bytes=1 widest_sample_bytes=8 lost_samples=1 lost_bytes=7");
    hs_profile_add_fact(profile, "note", "A heap is unseen.");
    g_auto(GStrv) caveats = hs_profile_caveats(profile);
    assert_int_equal(g_strv_length(caveats), 3);
    assert_string_equal(caveats[0], "A heap is unseen.");
    assert_non_null(strstr(caveats[1], "8.0 MB"));
    assert_non_null(strstr(caveats[2], "7.0 MB"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_hold_the_truth_95_times_in_100),
        cmocka_unit_test(recursion_counts_once_and_all_samples_are_exact),
        cmocka_unit_test(a_profile_without_variances_gets_them_from_its_period),
        cmocka_unit_test(rss_is_split_without_counting_twice),
        cmocka_unit_test(unseen_memory_gets_advice),
        cmocka_unit_test(losses_and_a_wider_interval_are_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
