/* The verdict on single stories, and the choice of profiles from a folder. Each story runs with many seeds. */
#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/analysis/verdict/leaks.h"
#include "exporter/analysis/verdict/timeline.h"
#include "exporter/profile/totals.h"
#include "exporter/store/history.h"
#include "tests/unit/simulation.h"

#define MB 1e6
#define ALLOCATE(stack, ...) simulation_allocate(program, stack, (struct allocations){__VA_ARGS__})
#define SECONDS 10.0
enum { SEEDS = 20, ALLOWED_MISSES = 1 };

typedef void story(struct simulation *program);

static struct hs_timeline *record(struct simulation *program, double every)
{
    struct hs_timeline *timeline = hs_timeline_new();
    for (int i = 1; (i - 2) * every < program->seconds; i++) {
        bool periodic = i * every < program->seconds, peak = !periodic && (i - 1) * every < program->seconds;
        double seconds = periodic ? i * every : peak ? simulation_peak_time(program) : program->seconds;
        g_autoptr(hs_profile) profile = simulation_profile(program, seconds,
                                                           periodic ? "periodic"
                                                           : peak   ? "peak"
                                                                    : "final");
        hs_profile_add_fact(profile, "memory_limit", "1000000000");
        hs_profile_add_fact(profile, "memory_used", "400000000");
        hs_timeline_add(timeline, profile);
    }
    hs_timeline_finish(timeline);
    return timeline;
}

static struct hs_verdict *judge(story *tell, uint32_t seed, double every)
{
    g_autoptr(simulation) program = simulation_new(seed, SECONDS, 512 * 1024);
    tell(program);
    g_autoptr(hs_timeline) timeline = record(program, every);
    return hs_verdict_of_timelines(timeline, NULL);
}

/* `expected` is a pattern for "KIND:SITE " of each finding, in order. */
static void assert_verdict(story *tell, double every, const char *expected)
{
    unsigned misses = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_autoptr(hs_verdict) verdict = judge(tell, seed, every);
        g_autoptr(GString) found = g_string_new(NULL);
        for (uint32_t i = 0; i < verdict->finding_count; i++)
            g_string_append_printf(found, "%s:%s ", hs_finding_kind_name(verdict->findings[i].kind),
                                   verdict->findings[i].site);
        if (!g_regex_match_simple(expected, found->str, G_REGEX_ANCHORED, 0) && ++misses > ALLOWED_MISSES)
            fail_msg("every %g s, seed %u: `%s` is not `%s`", every, seed, found->str, expected);
    }
}

static void assert_verdicts(story *tell, const char *expected)
{
    assert_verdict(tell, 0.4, expected);
    assert_verdict(tell, 60, expected);
}

#define NO_MORE_LEAKS "(?!leak)"

static void churn(struct simulation *program, double from, double to)
{
    ALLOCATE("main;churn", .from = from, .to = to, .bytes = 800 * MB, .size = 8000, .lifetime = 0.2);
}

static void four_kinds(struct simulation *program)
{
    ALLOCATE("main;cache", .to = 2, .bytes = 120 * MB, .size = 8000);
    ALLOCATE("main;report", .from = 5, .to = 5.2, .bytes = 200 * MB, .size = 8000, .freed_at = 5.6);
    ALLOCATE("main;log", .to = SECONDS, .bytes = 48 * MB, .size = 8000);
    churn(program, 0, SECONDS);
}

static void each_kind_gets_its_name(void **state G_GNUC_UNUSED)
{
    assert_verdicts(four_kinds, "leak:log warm-up:cache spike:report (steady:churn )?$");
}

/* As with the stacks of fibers: 3 GB are mapped, and RSS leaves room for 30 MB of them at most. */
static void untouched_mappings_count_only_as_far_as_they_can_be_resident(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) program = simulation_new(1, SECONDS, 512 * 1024);
    ALLOCATE("main;log", .to = SECONDS, .bytes = 48 * MB, .size = 8000);
    g_autoptr(hs_timeline) heaps = hs_timeline_new();
    g_autoptr(hs_profile) last = simulation_profile(program, SECONDS, "final");
    hs_profile_add_fact(last, "memory_limit", "1000000000");
    hs_profile_add_fact(last, "memory_used", "400000000");
    hs_profile_add_fact(last, "mapped", "3000000000");
    hs_profile_add_fact(last, "rss_mappings", "10000000");
    hs_profile_add_fact(last, "rss", "%" PRId64, hs_profile_total(last, last->default_type) + 30000000);
    hs_timeline_add(heaps, last);
    hs_timeline_finish(heaps);

    simulation_free(program);
    program = simulation_new(1, SECONDS, 512 * 1024);
    program->heap = "mmap";
    ALLOCATE("main;start_fiber", .to = SECONDS, .bytes = 3000 * MB, .size = 8 * MB);
    g_autoptr(hs_timeline) mappings = record(program, 60);

    g_autoptr(hs_verdict) verdict = hs_verdict_of_timelines(heaps, mappings);
    assert_int_equal(verdict->leak_count, 2);
    assert_string_equal(verdict->findings[0].site, "log");
    assert_float_equal(verdict->findings[1].bytes, 3000 * MB, 30 * MB);
    assert_non_null(strstr(verdict->findings[1].evidence, "at most 30.0 MB"));
    assert_float_equal(verdict->seconds_to_limit, 600 / (4.8 + 3), 15);
}

static void the_limit_is_forecast(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge(four_kinds, 1, 1);
    assert_float_equal(verdict->seconds_to_limit, 600 * MB / verdict->findings[0].bytes_per_second, 0.01);
    assert_float_equal(verdict->seconds_to_limit, 125, 30);
    g_auto(GStrv) lines = hs_verdict_summary(verdict);
    assert_true(g_str_has_prefix(lines[0], "log (program.c:7) leaks "));
    assert_non_null(strstr(lines[1], "limit of 1.0 GB"));
    assert_string_equal(verdict->series[0].site, "report");
    assert_int_equal(verdict->series[0].bytes[verdict->moment_count - 1], 0);
}

static void interpreter(struct simulation *program)
{
    ALLOCATE("start;import", .to = 2.5, .bytes = 30 * MB, .size = 200);
    ALLOCATE("start;responses", .from = 2.5, .to = 9.5, .bytes = 120 * MB, .size = 60000);
    ALLOCATE("start;tags", .from = 2.5, .to = 9.5, .bytes = 40 * MB, .size = 1 << 20);
    ALLOCATE("start;garbage", .from = 8.5, .to = 9.5, .bytes = 60 * MB, .size = 20000);
    churn(program, 2.5, 9.5);
    simulation_tear_down(program, 9.6);
}

static void two_leaks_show_between_start_up_and_teardown(void **state G_GNUC_UNUSED)
{
    assert_verdicts(interpreter, "leak:responses leak:tags " NO_MORE_LEAKS);
}

static void destructor(struct simulation *program)
{
    ALLOCATE("main;cache", .to = 1, .bytes = 300 * MB, .size = 100);
    ALLOCATE("main;list", .to = 9.9, .bytes = 60 * MB, .size = 100, .freed_at = 9.95);
}

static void a_leak_that_alone_is_freed_at_exit_shows(void **state G_GNUC_UNUSED)
{
    assert_verdicts(destructor, "leak:list warm-up:cache $");
}

static void cache_then_exit(struct simulation *program)
{
    ALLOCATE("main;cache", .to = 3, .bytes = 120 * MB, .size = 100, .freed_at = 9.95);
    churn(program, 0, SECONDS);
}

static void a_cache_that_is_freed_at_exit_is_no_leak(void **state G_GNUC_UNUSED)
{
    assert_verdicts(cache_then_exit, NO_MORE_LEAKS);
}

static void leak_then_idle(struct simulation *program)
{
    ALLOCATE("main;log", .to = 6, .bytes = 100 * MB, .size = 100);
    churn(program, 0, 6);
}

static void cache_then_work(struct simulation *program)
{
    ALLOCATE("main;cache", .to = 7, .bytes = 100 * MB, .size = 100);
    churn(program, 0, SECONDS);
}

static void growth_that_stops_is_a_leak_only_if_the_work_stopped(void **state G_GNUC_UNUSED)
{
    assert_verdicts(leak_then_idle, "leak:log " NO_MORE_LEAKS);
    assert_verdicts(cache_then_work, "warm-up:cache ");
}

static void late_start(struct simulation *program)
{
    ALLOCATE("main;log", .from = 0.7 * program->seconds, .to = program->seconds, .bytes = 100 * MB, .size = 100);
}

static void late_start_in_a_week(struct simulation *program)
{
    program->seconds = 7 * 86400;
    late_start(program);
}

static void blink(struct simulation *program)
{
    program->seconds = 0.3;
    ALLOCATE("main;log", .to = 0.3, .bytes = 100 * MB, .size = 100);
}

static void brief_growth_is_too_short_to_tell(void **state G_GNUC_UNUSED)
{
    assert_verdicts(late_start, "too-short:log $");
    assert_verdicts(blink, "too-short:log $");
    assert_verdict(late_start_in_a_week, 20000, "leak:log $");
    g_autoptr(hs_verdict) verdict = judge(blink, 1, 60);
    assert_true(verdict->too_short && g_str_has_prefix(verdict->headline, "Too short to tell: log"));
}

static void double_until(struct simulation *program, double last, double freed_at)
{
    for (int halvings = 12; halvings >= 0; halvings--) {
        double born = ldexp(last, -halvings);
        ALLOCATE("main;append", .from = born, .to = born, .size = ldexp(128 * MB, -halvings),
                 .freed_at = halvings ? 2 * born + 0.001 : freed_at);
    }
    churn(program, 0, SECONDS);
}

static void doubling(struct simulation *program)
{
    double_until(program, g_rand_double_range(program->random, 5.3, 9.5), 0);
}

static void doubling_until_exit(struct simulation *program)
{
    double_until(program, g_rand_double_range(program->random, 5.3, 9.5), 9.95);
}

static void doubled_early(struct simulation *program)
{
    double_until(program, 4, 0);
}

static void backlog(struct simulation *program)
{
    for (int i = 0; i < 100; i++)
        ALLOCATE("main;enqueue", .from = i / 10.0, .to = (i + 1) / 10.0, .bytes = 8 * MB, .size = 500,
                 .lifetime = (i + 1) / 30.0);
}

static void doubling_beside_a_cache(struct simulation *program)
{
    doubling(program);
    ALLOCATE("main;warm", .to = 1, .bytes = 900 * MB, .size = 100);
}

/* The ring hides the buffer in the trail of the whole heap. */
static void doubling_beside_a_ring(struct simulation *program)
{
    doubling_until_exit(program);
    ALLOCATE("main;ring", .to = SECONDS, .bytes = 40000 * MB, .size = 8 * MB, .lifetime = 0.1);
}

static void a_buffer_that_no_profile_saw_grow_is_not_cleared(void **state G_GNUC_UNUSED)
{
    assert_verdict(doubling_beside_a_ring, 60, "(leak|too-short):append ");
}

static void growth_alone_shows_a_buffer_or_a_backlog(void **state G_GNUC_UNUSED)
{
    assert_verdicts(doubling, "leak:append " NO_MORE_LEAKS);
    assert_verdicts(doubling_until_exit, "leak:append " NO_MORE_LEAKS);
    assert_verdicts(doubling_beside_a_cache, "leak:append " NO_MORE_LEAKS);
    assert_verdicts(doubled_early, "warm-up:append ");
    assert_verdict(backlog, 0.4, "leak:enqueue $");
}

static void sawtooth_in_step(struct simulation *program)
{
    for (int i = 0; i < 26; i++)
        ALLOCATE("main;batch", .from = i * 0.385, .to = (i + 1) * 0.385, .bytes = 300 * MB, .size = 500,
                 .freed_at = (i + 1) * 0.385);
}

static void a_sawtooth_in_step_with_the_profiles_is_no_leak(void **state G_GNUC_UNUSED)
{
    assert_verdict(sawtooth_in_step, 0.4, NO_MORE_LEAKS);
}

static void one_site_two_callers(struct simulation *program)
{
    ALLOCATE("main;warm;store", .to = 2, .bytes = 300 * MB, .size = 100);
    ALLOCATE("main;serve;store", .to = SECONDS, .bytes = 50 * MB, .size = 100);
}

static void a_leak_counts_only_its_own_stacks(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge(one_site_two_callers, 1, 60);
    assert_int_equal(verdict->leak_count, 1);
    assert_string_equal(verdict->findings[0].stack[1], "serve");
    assert_in_range(verdict->findings[0].bytes, 35 * MB, 65 * MB);
}

static void mappings_that_back_a_heap_are_not_named(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) heap = simulation_new(1, SECONDS, 1), program = simulation_new(1, SECONDS, 1);
    program->heap = "mmap";
    ALLOCATE("main;add_segment", .to = SECONDS, .bytes = 60 * MB, .size = 10 * MB);
    ALLOCATE("main;innocent;GC_malloc;GC_unix_get_mem", .to = SECONDS, .bytes = 100 * MB, .size = MB);
    g_autoptr(hs_timeline) heaps = record(heap, 60), mappings = record(program, 60);
    g_autoptr(hs_verdict) both = hs_verdict_of_timelines(heaps, mappings),
                          asked = hs_verdict_of_timelines(mappings, NULL);
    assert_int_equal(both->leak_count, 1);
    assert_string_equal(both->findings[0].site, "add_segment");
    assert_int_equal(asked->leak_count, 2);
}

/* One block, of one identity and birth, with RSS far above it. */
static struct hs_verdict *judge_one_block(int64_t growth)
{
    g_autoptr(hs_timeline) timeline = hs_timeline_new();
    for (int second = 1; second <= 20; second++) {
        g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
        uint32_t location = hs_profile_named_location(profile, "stretch", "/src/program.c", 1);
        struct hs_sample *row = hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1);
        row->values[HS_INUSE_SPACE] = row->values[HS_ALLOC_SPACE] = (int64_t)MB + second * growth;
        row->id = 1;
        hs_profile_add_fact(profile, "elapsed", "%d000000000", second);
        hs_profile_add_fact(profile, "rss", "2000000000");
        hs_timeline_add(timeline, profile);
    }
    hs_timeline_finish(timeline);
    return hs_verdict_of_timelines(timeline, NULL);
}

static void a_block_that_is_stretched_in_place_leaks(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge_one_block(8000000);
    assert_int_equal(verdict->leak_count, 1);
    assert_float_equal(verdict->bytes_per_second, 8 * MB, 1000);
}

static void no_leak_is_qualified_if_most_of_rss_is_unseen(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge_one_block(0);
    g_auto(GStrv) lines = hs_verdict_summary(verdict);
    assert_string_equal(lines[0], "No leak found in 20.0 s of history, in the memory that was sampled.");
    assert_true(g_str_has_prefix(lines[1], "Most of RSS is unseen"));
}

static void a_long_history_is_read_evenly_in_time(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct hs_history_file));
    for (uint64_t sequence = 1; sequence <= 10000; sequence += sequence < 9000 ? 100 : 1)
        g_array_append_vals(files, &(struct hs_history_file){.sequence = sequence, .reason = HS_REASON_PERIODIC}, 1);
    g_array_index(files, struct hs_history_file, 7).reason = HS_REASON_PEAK;
    hs_history_thin(files, 40);
    const struct hs_history_file *kept = (const struct hs_history_file *)files->data;
    assert_in_range(files->len, 36, 40);
    assert_true(kept[0].sequence == 1 && kept[files->len - 3].sequence == 9998);
    unsigned peaks = 0;
    for (guint i = 1; i < files->len; i++) {
        assert_in_range(kept[i].sequence - kept[i - 1].sequence, 1, 400);
        peaks += kept[i].reason == HS_REASON_PEAK;
    }
    assert_int_equal(peaks, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_gets_its_name),
        cmocka_unit_test(untouched_mappings_count_only_as_far_as_they_can_be_resident),
        cmocka_unit_test(the_limit_is_forecast),
        cmocka_unit_test(two_leaks_show_between_start_up_and_teardown),
        cmocka_unit_test(a_leak_that_alone_is_freed_at_exit_shows),
        cmocka_unit_test(a_cache_that_is_freed_at_exit_is_no_leak),
        cmocka_unit_test(growth_that_stops_is_a_leak_only_if_the_work_stopped),
        cmocka_unit_test(brief_growth_is_too_short_to_tell),
        cmocka_unit_test(a_buffer_that_no_profile_saw_grow_is_not_cleared),
        cmocka_unit_test(growth_alone_shows_a_buffer_or_a_backlog),
        cmocka_unit_test(a_sawtooth_in_step_with_the_profiles_is_no_leak),
        cmocka_unit_test(a_leak_counts_only_its_own_stacks),
        cmocka_unit_test(mappings_that_back_a_heap_are_not_named),
        cmocka_unit_test(a_block_that_is_stretched_in_place_leaks),
        cmocka_unit_test(no_leak_is_qualified_if_most_of_rss_is_unseen),
        cmocka_unit_test(a_long_history_is_read_evenly_in_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
