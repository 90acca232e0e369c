/* The retained-size diff, and sums of profiles. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/analysis/diff.h"
#include "exporter/profile/totals.h"
#include "tests/unit/simulation.h"

enum { INTERVAL = 512 * 1024, MB = 1000 * 1000 };

/* One program in every run: sites from 0.1 to 50 MB, with blocks from 16 bytes to 8 MB. */
static struct hs_profile *run_program(uint32_t seed, int sites, double extra)
{
    g_autoptr(GRand) shape = g_rand_new_with_seed(7);
    g_autoptr(simulation) program = simulation_new(seed, 1, INTERVAL);
    for (int i = 0; i < sites; i++) {
        g_autofree char *stack = g_strdup_printf("main;site_%d", i);
        double bytes = 50.0 * MB * pow(500, -g_rand_double(shape)), size = 16 * pow(5e5, g_rand_double(shape));
        simulation_allocate(program, stack, (struct allocations){.bytes = bytes, .size = size});
    }
    simulation_allocate(program, "main;grows", (struct allocations){.bytes = 20 * MB + extra, .size = 100});
    return simulation_profile(program, 1, "periodic");
}

static const struct hs_change *change_at(const struct hs_diff *diff, const char *site)
{
    for (uint32_t i = 0; i < diff->row_count; i++)
        if (strcmp(diff->rows[i].stack->site, site) == 0)
            return &diff->rows[i].values;
    return NULL;
}

static void two_runs_flag_nothing_and_growth_is_flagged(void **state G_GNUC_UNUSED)
{
    enum { PAIRS = 200 };
    for (int sites = 0; sites <= 150; sites = 4 * sites + 6) {
        unsigned flagged = 0, gated = 0, found = 0;
        for (uint32_t pair = 0; pair < PAIRS; pair++) {
            g_autoptr(hs_profile) old = run_program(3 * pair, sites, 0), same = run_program(3 * pair + 1, sites, 0);
            g_autoptr(hs_profile) larger = run_program(3 * pair + 2, sites, 40 * MB);
            g_autoptr(hs_diff) noise = hs_diff_new(old, same), growth = hs_diff_new(old, larger);
            bool any = noise->total.significant;
            for (uint32_t i = 0; i < noise->row_count; i++)
                any |= noise->rows[i].values.significant;
            flagged += any;
            gated += hs_diff_exceeds(noise, 0);
            found += change_at(growth, "grows")->significant;
        }
        print_message("%d sites: of %d pairs, %u flagged noise and %u the growth\n", sites + 1, PAIRS, flagged, found);
        assert_in_range(flagged, 0, PAIRS / 20);
        assert_in_range(gated, 0, PAIRS / 20);
        assert_in_range(found, 0.95 * PAIRS, PAIRS);
    }
}

static struct simulation *cache_leak_and_ring(void)
{
    struct simulation *program = simulation_new(5, 10, INTERVAL);
    simulation_allocate(program, "main;store", (struct allocations){.to = 1, .bytes = 1000 * MB, .size = 100});
    simulation_allocate(program, "main;serve;store",
                        (struct allocations){.from = 5, .to = 9, .bytes = 12 * MB, .size = 100});
    simulation_allocate(program, "main;ring",
                        (struct allocations){.to = 10, .bytes = 300 * MB, .size = 100, .lifetime = 1});
    return program;
}

static void survivors_of_one_process_cancel(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) program = cache_leak_and_ring();
    g_autoptr(hs_profile) old = simulation_profile(program, 4, "periodic"),
                          new = simulation_profile(program, 10, "final");
    g_autoptr(hs_diff) diff = hs_diff_new(old, new);
    const struct hs_change *store = change_at(diff, "store"), *ring = change_at(diff, "ring");
    assert_true(diff->by_identity && store->significant && !ring->significant);
    assert_true(store->freed == 0 && store->survived == store->old && store->added == store->change);
    assert_true(ring->survived == 0 && ring->freed == ring->old && ring->added == ring->new);
    assert_string_equal(diff->rows[0].stack->names[1], "serve");
    assert_true(hs_diff_exceeds(diff, MB) && !hs_diff_exceeds(diff, diff->total.change));

    g_autoptr(hs_profile) difference = hs_diff_profile(old, new, NULL);
    assert_int_equal(hs_profile_live_bytes(difference), diff->total.change);

    hs_profile_add_fact(new, "process", "another");
    g_autoptr(hs_diff) unrelated = hs_diff_new(old, new);
    assert_false(unrelated->by_identity || change_at(unrelated, "store")->significant);
}

static void running_totals_of_one_process_cancel(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) program = cache_leak_and_ring();
    g_autoptr(hs_profile) old = simulation_profile(program, 4, "periodic"),
                          new = simulation_profile(program, 10, "final");
    old->default_type = new->default_type = HS_ALLOC_SPACE;
    g_autoptr(hs_diff) diff = hs_diff_new(old, new);
    assert_true(!diff->by_identity && change_at(diff, "store")->significant);
}

static struct hs_profile *with_types(const char *first, const char *second)
{
    struct hs_profile *profile = hs_profile_new();
    hs_profile_add_type(profile, first, "bytes");
    hs_profile_add_type(profile, second, "bytes");
    uint32_t location = hs_profile_named_location(profile, "main", "", 0);
    struct hs_sample *row = hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1);
    row->values[0] = 1;
    row->values[1] = 20;
    return profile;
}

static void sums_match_types_by_name(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) one = with_types("a", "b"), other = with_types("b", "c"), third = with_types("x", "y");
    g_autoptr(hs_profile) sum =
        hs_profile_sum((struct hs_term[]){{one, "one", false}, {other, "other", true}}, 2, NULL);
    assert_true(sum->type_count == 1 && sum->sample_count == 1);
    assert_int_equal(sum->samples[0].values[0], 19);
    g_autoptr(hs_profile) nothing =
        hs_profile_sum((struct hs_term[]){{one, "one", false}, {one, "one", true}}, 2, NULL);
    assert_int_equal(nothing->sample_count, 0);

    g_autoptr(GError) error = NULL;
    assert_null(hs_profile_sum((struct hs_term[]){{one, "one", false}, {third, "third", false}}, 2, &error));
    assert_non_null(strstr(error->message, "one has a/bytes, b/bytes; third has x/bytes, y/bytes"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_runs_flag_nothing_and_growth_is_flagged),
        cmocka_unit_test(survivors_of_one_process_cancel),
        cmocka_unit_test(running_totals_of_one_process_cancel),
        cmocka_unit_test(sums_match_types_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
