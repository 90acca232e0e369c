/* The verdict on one process. Each story runs with many seeds, and most are there for one rule, which they fail
 * without. */
#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/analysis/verdict/wording.h"
#include "tests/unit/simulation.h"

#define MB 1e6
#define ALLOCATE(stack, ...) simulation_allocate(program, stack, (struct allocations){.size = 8000, __VA_ARGS__})
#define BLOCK(stack, born, bytes, dies) \
    simulation_allocate(program, stack, \
                        (struct allocations){.from = (born), .to = (born), .size = (bytes), .freed_at = (dies)})
#define BETWEEN(low, high) g_rand_double_range(program->random, low, high)
#define SECONDS 10.0
#define OFTEN 0.4
#define NEVER 0
#define CLEAN "no-leak "
#define NO_MORE_LEAKS "(?!leak)"
enum { SEEDS = 20, ALLOWED_MISSES = 1 };

typedef void story(struct simulation *program);

static struct hs_verdict *judge(story *tell, uint32_t seed, double every)
{
    g_autoptr(simulation) program = simulation_new(seed, SECONDS, 512 * 1024);
    tell(program);
    program->every = every * program->seconds / SECONDS;
    return simulation_judge(&program, 1);
}

/* `expected` is a pattern for the answer, and then "KIND:SITE " of each finding, in order. */
static void assert_verdict(story *tell, double every, const char *expected)
{
    unsigned misses = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_autoptr(hs_verdict) verdict = judge(tell, seed, every);
        g_autoptr(GString) found = g_string_new(hs_answer_name(verdict->answer));
        const struct hs_findings lists[] = {verdict->leaks, verdict->unexplained, verdict->resident, verdict->others};
        for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
            for (const struct hs_finding *finding = lists[i].items; finding < lists[i].items + lists[i].count;
                 finding++)
                g_string_append_printf(found, " %s:%s", hs_finding_kind_name(finding->kind),
                                       finding->stack ? finding->site : finding->heap);
        g_string_append_c(found, ' ');
        if (!g_regex_match_simple(expected, found->str, G_REGEX_ANCHORED, 0) && ++misses > ALLOWED_MISSES)
            fail_msg("every %g s, seed %u: `%s` is not `%s`", every, seed, found->str, expected);
    }
}

static void assert_verdicts(story *tell, const char *expected)
{
    assert_verdict(tell, OFTEN, expected);
    assert_verdict(tell, NEVER, expected);
}

/* A story is a test. `check` is assert_verdicts, or watched where a peak and a final profile cannot tell. */
#define STORY(name, check, expected) \
    static void tell_##name(struct simulation *program); \
    static void name(void **state G_GNUC_UNUSED) \
    { \
        check(tell_##name, expected); \
    } \
    static void tell_##name(struct simulation *program)

static void watched(story *tell, const char *expected)
{
    assert_verdict(tell, OFTEN, expected);
}

static void churn(struct simulation *program, double from, double to)
{
    ALLOCATE("main;churn", .from = from, .to = to, .bytes = 800 * MB, .lifetime = 0.2);
}

static void leak(struct simulation *program, double bytes)
{
    ALLOCATE("main;log", .to = program->seconds, .bytes = bytes);
}

STORY(each_kind_gets_its_name, assert_verdicts, "leak leak:log warm-up:cache spike:report (steady:churn )?$")
{
    ALLOCATE("main;cache", .to = 2, .bytes = 120 * MB);
    ALLOCATE("main;report", .from = 5, .to = 5.2, .bytes = 200 * MB, .freed_at = 5.6);
    leak(program, 48 * MB);
    churn(program, 0, SECONDS);
}

/* ---- The rule ---- */

STORY(a_few_samples_are_not_significant, assert_verdicts, "(no-leak|too-short) ")
{
    leak(program, 2.5 * MB);
}

STORY(a_few_kilobytes_are_no_leak, assert_verdicts, CLEAN)
{
    program->interval = 1;
    leak(program, 50e3);
}

STORY(a_burst_does_not_lift_the_floor, watched, "leak leak:log $")
{
    leak(program, 60 * MB);
    ALLOCATE("main;log", .from = 6, .to = 6.5, .bytes = 180 * MB, .freed_at = 8);
}

STORY(a_working_set_drops_out_with_age, watched, "leak leak:log $")
{
    leak(program, 30 * MB);
    ALLOCATE("main;log", .to = SECONDS, .bytes = 1500 * MB, .lifetime = 1.2);
}

STORY(two_steps_are_no_leak, assert_verdicts, CLEAN)
{
    ALLOCATE("main;load", .from = 3, .to = 3.3, .bytes = 80 * MB);
    ALLOCATE("main;load", .from = 8, .to = 8.3, .bytes = 80 * MB);
    churn(program, 0, SECONDS);
}

STORY(turnover_does_not_pass_for_a_rise, watched, CLEAN)
{
    ALLOCATE("main;sessions", .to = SECONDS, .bytes = 1000 * MB, .lifetime = 2);
    ALLOCATE("main;sessions", .from = 6, .to = 6.2, .bytes = 150 * MB);
}

STORY(growth_that_fades_is_a_warm_up, assert_verdicts, CLEAN "warm-up:cache ")
{
    for (int i = 0; i < 20; i++)
        ALLOCATE("main;cache", .from = i / 2.0, .to = (i + 1) / 2.0, .bytes = 100 * MB * exp(-i / 5.0));
    churn(program, 0, SECONDS);
}

STORY(a_long_warm_up_hides_no_leak, assert_verdicts, "leak leak:log ")
{
    ALLOCATE("main;log", .to = 4.6, .bytes = 2500 * MB);
    leak(program, 600 * MB);
}

STORY(a_leak_that_slows_with_the_load_does_not_fade, watched, "leak leak:log ")
{
    ALLOCATE("main;log", .to = 7.5, .bytes = 300 * MB);
    ALLOCATE("main;log", .from = 7.5, .to = SECONDS, .bytes = 20 * MB);
    churn(program, 0, 7.5);
    ALLOCATE("main;churn", .from = 7.5, .to = SECONDS, .bytes = 55 * MB, .lifetime = 0.2);
}

STORY(growth_that_stopped_is_a_warm_up, assert_verdicts, CLEAN "warm-up:cache ")
{
    ALLOCATE("main;cache", .to = 7, .bytes = 100 * MB);
    churn(program, 0, SECONDS);
}

STORY(a_backlog_is_a_leak, watched, "leak leak:enqueue $")
{
    for (int i = 0; i < 100; i++)
        ALLOCATE("main;enqueue", .from = i / 10.0, .to = (i + 1) / 10.0, .bytes = 20 * MB, .lifetime = (i + 1) / 100.0);
}

STORY(late_growth_is_too_short_to_tell, assert_verdicts, "too-short too-short:log $")
{
    ALLOCATE("main;log", .from = 0.7 * program->seconds, .to = program->seconds, .bytes = 100 * MB);
}

STORY(unless_it_is_a_small_part_of_the_heap, watched, CLEAN "too-short:log ")
{
    ALLOCATE("main;load", .to = 0.5, .bytes = 600 * MB);
    ALLOCATE("main;log", .from = 7, .to = SECONDS, .bytes = 40 * MB);
}

STORY(late_growth_that_lasts_for_days_is_a_leak, watched, "leak leak:log $")
{
    program->seconds = 7 * 86400;
    tell_late_growth_is_too_short_to_tell(program);
}

STORY(but_not_for_the_last_hours_of_a_week, watched, "too-short ")
{
    program->seconds = 7 * 86400;
    ALLOCATE("main;log", .from = 0.89 * program->seconds, .to = program->seconds, .bytes = 200 * MB);
}

STORY(nor_in_three_steps, watched, "too-short ")
{
    double day = 86400;
    program->seconds = 10 * day;
    for (int i = 0; i < 3; i++)
        ALLOCATE("main;log", .from = (6 + 1.7 * i) * day, .to = (6.1 + 1.7 * i) * day, .bytes = 50 * MB);
    churn(program, 0, program->seconds);
}

STORY(a_tooth_is_no_late_growth, watched, CLEAN)
{
    for (int i = 0; i < 3; i++)
        ALLOCATE("main;batch", .from = i * 3.5, .to = (i + 1) * 3.5, .bytes = 200 * MB, .freed_at = (i + 1) * 3.5);
}

STORY(under_a_second_is_too_short, assert_verdicts, "too-short too-short:log $")
{
    program->seconds = 0.3;
    leak(program, 100 * MB);
}

static void double_until(struct simulation *program, double last, double freed_at)
{
    for (int halvings = 12; halvings >= 0; halvings--) {
        double born = ldexp(last, -halvings);
        BLOCK("main;append", born, ldexp(128 * MB, -halvings), halvings ? 2 * born + 0.001 : freed_at);
    }
    churn(program, 0, SECONDS);
}

STORY(a_buffer_that_doubles_is_a_leak, assert_verdicts, "leak leak:append " NO_MORE_LEAKS)
{
    double_until(program, BETWEEN(5.3, 9.5), 0);
    ALLOCATE("main;warm", .to = 1, .bytes = 900 * MB);
}

STORY(so_is_one_that_is_freed_at_exit, assert_verdicts, "leak leak:append " NO_MORE_LEAKS)
{
    double_until(program, BETWEEN(5.3, 9.5), 9.95);
}

/* As recorded from a GenServer's state. */
STORY(so_is_one_whose_steps_are_uneven, watched, "leak leak:append ")
{
    const double times[] = {0.1, 0.5, 1.1, 2.6, 4.6, 9, 0}, sizes[] = {3, 13, 28, 50, 115, 205};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        BLOCK("main;append", times[i], sizes[i] * MB, times[i + 1]);
    churn(program, 0, SECONDS);
}

STORY(and_one_that_had_a_copy_beside_it, watched, "leak leak:append ")
{
    double_until(program, 6.1, 0);
    BLOCK("main;append", 5.5, 55 * MB, 6.05);
}

STORY(a_table_that_was_resized_once_is_none, watched, CLEAN)
{
    BLOCK("main;append", 0.1, 40 * MB, 8);
    BLOCK("main;append", 8, 100 * MB, 0);
    churn(program, 0, SECONDS);
}

STORY(a_buffer_that_is_overdue_has_settled, assert_verdicts, CLEAN)
{
    for (int step = 1; step <= 12; step++)
        BLOCK("main;append", step * 0.55, step * 10 * MB, step < 12 ? (step + 1) * 0.55 : 0);
    churn(program, 0, SECONDS);
}

/* ---- The whole heap ---- */

STORY(a_refreshed_table_is_no_leak, watched, CLEAN)
{
    for (int i = 0; i < 50; i++)
        ALLOCATE("main;preload", .to = 0.2, .bytes = 2 * MB, .freed_at = 0.2 + (i + 1) / 5.1);
    ALLOCATE("main;refresh", .from = 0.2, .to = SECONDS, .bytes = 100 * MB);
    ALLOCATE("main;cache", .to = 6, .bytes = 300 * MB);
}

STORY(nor_is_one_that_many_sites_filled, watched, CLEAN)
{
    for (int i = 0; i < 50; i++) {
        g_autofree char *stack = g_strdup_printf("main;preload_%d", i);
        ALLOCATE(stack, .to = 0.2, .bytes = 3 * MB, .freed_at = 0.2 + (i + 1) / 5.1);
    }
    ALLOCATE("main;refresh", .from = 0.2, .to = SECONDS, .bytes = 150 * MB);
}

STORY(what_another_site_frees_at_once_hides_no_leak, watched, "leak leak:log ")
{
    leak(program, 60 * MB);
    ALLOCATE("main;start", .to = 0.2, .bytes = 60 * MB, .freed_at = 7);
}

STORY(nor_does_one_that_drains_much_faster, watched, "leak leak:log ")
{
    leak(program, 50 * MB);
    for (int i = 0; i < 20; i++)
        ALLOCATE("main;start", .to = 0.2, .bytes = 20 * MB, .freed_at = 0.5 * (i + 1));
}

STORY(a_pool_that_is_slowly_replaced_is_no_leak, assert_verdicts, CLEAN)
{
    ALLOCATE("main;pool", .to = 0.3, .bytes = 200 * MB, .mean_lifetime = 12);
    ALLOCATE("main;pool", .from = 0.3, .to = SECONDS, .bytes = 162 * MB, .mean_lifetime = 12);
}

STORY(and_a_leak_beside_it_does_not_vouch_for_it, assert_verdicts, "leak leak:log (?!leak|too-short)")
{
    tell_a_pool_that_is_slowly_replaced_is_no_leak(program);
    leak(program, 200 * MB);
}

STORY(a_table_that_its_site_refreshes_for_another_caller_is_no_leak, assert_verdicts, CLEAN)
{
    for (int i = 0; i < 50; i++)
        ALLOCATE("main;preload;put", .to = 0.2, .bytes = 4 * MB, .freed_at = 0.2 + (i + 1) / 5.1);
    ALLOCATE("main;refresh;put", .from = 0.2, .to = SECONDS, .bytes = 200 * MB);
}

STORY(a_sawtooth_in_step_with_the_profiles_is_no_leak, watched, CLEAN)
{
    for (int i = 0; i < 26; i++)
        ALLOCATE("main;batch", .from = i * 0.385, .to = (i + 1) * 0.385, .bytes = 100 * MB,
                 .freed_at = (i + 1) * 0.385);
}

/* ---- Who is named ---- */

STORY(a_leak_shows_beside_a_cache_of_its_site, watched, "leak leak:store ")
{
    ALLOCATE("main;warm;store", .to = 7, .bytes = 600 * MB);
    ALLOCATE("main;serve;store", .to = SECONDS, .bytes = 40 * MB);
    churn(program, 0, SECONDS);
}

static void spread(struct simulation *program, int sites, double bytes)
{
    for (int i = 0; i < sites; i++) {
        g_autofree char *stack = g_strdup_printf("main;serve;parse;field_%d", i);
        ALLOCATE(stack, .to = SECONDS, .bytes = bytes);
    }
}

STORY(many_small_sites_go_to_their_caller, assert_verdicts, "leak leak:log leak:parse " NO_MORE_LEAKS)
{
    spread(program, 60, MB);
    ALLOCATE("main;serve;log", .to = SECONDS, .bytes = 200 * MB);
}

STORY(so_do_many_that_each_show_a_leak, assert_verdicts, "leak leak:parse " NO_MORE_LEAKS)
{
    spread(program, 20, 20 * MB);
}

STORY(and_one_among_them_that_shows_it_alone, watched, "leak leak:parse " NO_MORE_LEAKS)
{
    spread(program, 100, 2 * MB);
    ALLOCATE("main;serve;parse;body", .to = SECONDS, .bytes = 25 * MB);
}

STORY(a_caller_of_one_site_does_not_take_its_name, watched, "leak leak:parse leak:log " NO_MORE_LEAKS)
{
    spread(program, 150, 2 * MB);
    ALLOCATE("main;audit;log", .to = SECONDS, .bytes = 40 * MB);
}

STORY(nor_does_a_librarys_loop, watched, "leak leak:parse " NO_MORE_LEAKS)
{
    for (int i = 0; i < 60; i++) {
        g_autofree char *stack = g_strdup_printf("main;parse;std::for_each;field_%d", i);
        ALLOCATE(stack, .to = SECONDS, .bytes = MB);
    }
}

STORY(three_leaks_keep_their_names, assert_verdicts, "leak (leak:field_. ){3}$")
{
    spread(program, 3, 60 * MB);
}

STORY(three_warm_ups_are_not_their_callers_leak, assert_verdicts, CLEAN)
{
    ALLOCATE("main;serve;search", .from = 3, .to = 3.3, .bytes = 60 * MB);
    ALLOCATE("main;serve;export", .from = 5.5, .to = 5.8, .bytes = 60 * MB);
    ALLOCATE("main;serve;preview", .from = 8, .to = 8.3, .bytes = 60 * MB);
    churn(program, 0, SECONDS);
}

STORY(nor_are_warm_ups_that_bursts_follow, watched, NO_MORE_LEAKS)
{
    const double megabytes[] = {20, 20, 6, 6, 45, 45};
    program->interval = 128e3;
    for (size_t i = 0; i < G_N_ELEMENTS(megabytes); i++) {
        g_autofree char *stack = g_strdup_printf("main;serve;page_%zu", i);
        double from = 2.8 + 1.25 * (double)i;
        ALLOCATE(stack, .from = from, .to = from + 0.8, .bytes = megabytes[i] * MB);
    }
}

static void one_site_two_callers(struct simulation *program)
{
    ALLOCATE("main;warm;store", .to = 2, .bytes = 300 * MB);
    ALLOCATE("main;serve;store", .to = SECONDS, .bytes = 50 * MB);
}

static void changing_callers(struct simulation *program)
{
    ALLOCATE("main;early;store", .to = 2.4, .bytes = 96 * MB);
    ALLOCATE("main;late;store", .from = 2.4, .to = SECONDS, .bytes = 304 * MB);
}

static void a_leak_counts_its_own_stacks_and_all_of_them(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) beside = judge(one_site_two_callers, 1, NEVER), whole = judge(changing_callers, 1, OFTEN);
    assert_true(beside->leaks.count == 1 && whole->leaks.count == 1);
    assert_string_equal(beside->leaks.items->stack->names[1], "serve");
    assert_in_range(beside->leaks.items->bytes, 35 * MB, 65 * MB);
    assert_in_range(whole->leaks.items->bytes, 360 * MB, 440 * MB);
}

/* ---- The end ---- */

STORY(two_leaks_show_between_start_up_and_teardown, assert_verdicts, "leak leak:responses leak:tags " NO_MORE_LEAKS)
{
    ALLOCATE("start;import", .to = 2.5, .bytes = 30 * MB);
    ALLOCATE("start;responses", .from = 2.5, .to = 9.5, .bytes = 120 * MB);
    ALLOCATE("start;tags", .from = 2.5, .to = 9.5, .bytes = 40 * MB);
    ALLOCATE("start;garbage", .from = 8.5, .to = 9.5, .bytes = 60 * MB);
    churn(program, 2.5, 9.5);
    simulation_tear_down(program, 9.6);
}

STORY(a_leak_that_alone_is_freed_at_exit_shows, assert_verdicts, "leak leak:list warm-up:cache $")
{
    ALLOCATE("main;cache", .to = 1, .bytes = 300 * MB);
    ALLOCATE("main;list", .to = 9.9, .bytes = 60 * MB, .freed_at = 9.95);
}

STORY(growth_that_was_freed_long_before_the_end_is_a_spike, assert_verdicts, CLEAN "spike:keys ")
{
    ALLOCATE("main;keys", .to = 6, .bytes = 200 * MB, .freed_at = 6.5);
    churn(program, 0, SECONDS);
}

STORY(a_spike_just_before_the_end_is_no_teardown, watched, "leak leak:log spike:report ")
{
    leak(program, 100 * MB);
    ALLOCATE("main;report", .from = 9.3, .to = 9.5, .bytes = 300 * MB, .freed_at = 9.7);
}

STORY(growth_that_stops_with_the_work_is_a_leak, assert_verdicts, "leak leak:log " NO_MORE_LEAKS)
{
    ALLOCATE("main;log", .to = 6, .bytes = 100 * MB);
    churn(program, 0, 6);
}

STORY(loading_before_a_rest_is_not, assert_verdicts, CLEAN)
{
    ALLOCATE("main;load", .to = 6, .bytes = 100 * MB);
}

STORY(nor_is_loading_before_some_work_and_a_rest, watched, CLEAN)
{
    ALLOCATE("main;load", .to = 0.5, .bytes = 100 * MB);
    churn(program, 0, 3);
}

static void the_verdict_on_a_steady_leak_does_not_flap(void **state G_GNUC_UNUSED)
{
    for (uint32_t seed = 0; seed < 5; seed++) {
        g_autoptr(simulation) program = simulation_new(seed, 40, 512 * 1024);
        leak(program, 160 * MB);
        churn(program, 0, 40);
        for (int seconds = 10; seconds <= 40; seconds++) {
            program->seconds = seconds;
            program->every = 2;
            program->is_alive = seconds % 2;
            g_autoptr(hs_verdict) verdict = simulation_judge(&program, 1);
            assert_int_equal(verdict->leaks.count, 1);
        }
    }
}

/* ---- RSS ---- */

static double rising(double share)
{
    return 100 * MB * share;
}

static double rising_under_teeth(double share)
{
    return 200 * MB * share + 80 * MB * fmod(share, 0.11) / 0.11;
}

static double creeping(double share)
{
    return 4 * MB * share;
}

static double large(double share G_GNUC_UNUSED)
{
    return 500 * MB;
}

static GRand *weather;

static double wobbling(double share G_GNUC_UNUSED)
{
    return 100 * MB * (g_rand_double(weather) + g_rand_double(weather) + g_rand_double(weather));
}

static double falling(double share)
{
    return 100 * MB * (1 - share);
}

STORY(growth_with_no_site_is_unexplained, watched, "unexplained unexplained:unseen $")
{
    program->unseen = rising_under_teeth;
}

static double rising_until_exit(double share)
{
    return share < 0.95 ? rising(share) : 5 * MB;
}

STORY(so_is_growth_that_is_given_back_at_exit, watched, "unexplained ")
{
    program->unseen = rising_until_exit;
}

STORY(a_leak_explains_its_overhead, watched, "leak leak:log $")
{
    leak(program, 100 * MB);
    program->unseen = rising;
}

STORY(a_small_leak_does_not_explain_large_growth, watched, "leak leak:log unexplained:unseen $")
{
    leak(program, 30 * MB);
    program->unseen = rising_under_teeth;
}

STORY(free_memory_that_grows_is_no_leak, watched, CLEAN "harmless:free ")
{
    churn(program, 0, SECONDS);
    program->kept_free = rising;
}

STORY(rss_may_creep, watched, CLEAN "$")
{
    program->unseen = creeping;
}

static double rising_slowly(double share)
{
    return 15 * MB * share;
}

STORY(a_part_has_the_error_of_the_heap_that_was_taken_from_it, watched, CLEAN)
{
    ALLOCATE("main;sessions", .to = SECONDS, .bytes = 1000 * MB, .lifetime = 4);
    program->unseen = rising_slowly;
}

static double two_steps_and_a_creep(double share)
{
    return 0.1 * MB * share + 20 * MB * ((share > 0.35) + (share > 0.85));
}

STORY(creep_does_not_join_two_steps_into_a_slope, watched, CLEAN)
{
    program->unseen = two_steps_and_a_creep;
}

STORY(a_part_grows_only_if_rss_does, watched, CLEAN)
{
    ALLOCATE("main;churn", .to = SECONDS, .bytes = 3000 * MB, .lifetime = 0.001);
    program->unseen = rising;
    program->kept_free = falling;
}

static void tell_wobble(struct simulation *program)
{
    weather = program->random;
    program->unseen = wobbling;
}

static void rss_that_goes_up_and_down_does_not_grow(void **state G_GNUC_UNUSED)
{
    unsigned alarms = 0;
    for (uint32_t seed = 0; seed < 500; seed++) {
        g_autoptr(hs_verdict) verdict = judge(tell_wobble, seed, OFTEN);
        alarms += hs_verdict_is_alarm(verdict);
    }
    assert_in_range(alarms, 0, 10);
}

static void tell_large(struct simulation *program)
{
    program->unseen = large;
}

static void unseen_memory_is_cleared_only_if_it_was_watched(void **state G_GNUC_UNUSED)
{
    assert_verdict(tell_large, NEVER, "too-short ");
    assert_verdict(tell_large, 3, "too-short ");
    g_autoptr(hs_verdict) verdict = judge(tell_large, 1, OFTEN);
    assert_string_equal(verdict->headline, "No leak found in 10.0 s of history, in the memory that was sampled.");
    assert_true(g_str_has_prefix(verdict->unseen, "Most of RSS is unseen"));
}

static void tell_unhooked(struct simulation *program)
{
    program->note = "Erlang's heaps are unseen: the VM is in a library.";
    program->unseen = creeping;
}

static void so_is_a_heap_that_is_not_sampled_however_small(void **state G_GNUC_UNUSED)
{
    assert_verdict(tell_unhooked, NEVER, "too-short ");
    g_autoptr(hs_verdict) verdict = judge(tell_unhooked, 1, OFTEN);
    assert_string_equal(verdict->headline, "No leak found in 10.0 s of history, in the memory that was sampled.");
}

/* ---- Figures ---- */

static void the_limit_is_forecast(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge(tell_each_kind_gets_its_name, 1, 1);
    assert_float_equal(verdict->seconds_to_limit, 600 * MB / verdict->leaks.items->bytes_per_second, 0.01);
    assert_float_equal(verdict->seconds_to_limit, 125, 30);
    g_auto(GStrv) lines = hs_verdict_summary(verdict);
    assert_true(g_str_has_prefix(lines[0], "log (program.c:7) leaks "));
    assert_non_null(strstr(lines[1], "limit of 1.0 GB"));
}

static void the_smallest_visible_leak_is_found_and_a_fifth_of_it_is_not(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) clean = judge(tell_growth_that_stopped_is_a_warm_up, 1, OFTEN);
    unsigned found[2] = {0};
    for (uint32_t seed = 0; seed < 200; seed++) {
        g_autoptr(simulation) program = simulation_new(seed, SECONDS, 512 * 1024);
        program->every = 1;
        leak(program, clean->smallest_visible * SECONDS / (seed % 2 ? 5 : 1));
        churn(program, 0, SECONDS);
        g_autoptr(hs_verdict) verdict = simulation_judge(&program, 1);
        found[seed % 2] += verdict->leaks.count;
    }
    assert_in_range(found[0], 92, 100);
    assert_in_range(found[1], 0, 15);
}

static void tell_small_leak(struct simulation *program)
{
    leak(program, 15 * MB);
}

static void tell_many_tiny_sites(struct simulation *program)
{
    spread(program, 300, 0.5 * MB);
}

static void sites_that_are_too_small_to_test_do_not_raise_the_bar(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) many = judge(tell_many_tiny_sites, 1, 1), one = judge(tell_small_leak, 1, 1);
    assert_true(many->smallest_visible < 1.1 * one->smallest_visible);
}

static void tell_faint_leak(struct simulation *program)
{
    leak(program, 6 * MB);
}

static void growth_with_too_few_samples_is_mostly_not_cleared(void **state G_GNUC_UNUSED)
{
    unsigned cleared = 0;
    for (uint32_t seed = 0; seed < 100; seed++) {
        g_autoptr(hs_verdict) verdict = judge(tell_faint_leak, seed, 2);
        cleared += verdict->answer == HS_ANSWER_NO_LEAK;
    }
    assert_in_range(cleared, 0, 35);
}

static void tell_uneven_leak(struct simulation *program)
{
    program->interval = 16e3;
    ALLOCATE("main;log", .to = 7.5, .bytes = 15 * MB);
    ALLOCATE("main;log", .from = 7.5, .to = SECONDS, .bytes = 15 * MB);
}

static void an_uneven_pace_widens_the_interval(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge(tell_uneven_leak, 1, 1);
    assert_true(verdict->leaks.items->rate_high > 1.5 * verdict->leaks.items->rate_low);
}

static void tell_leak_under_a_working_set(struct simulation *program)
{
    leak(program, 300 * MB);
    ALLOCATE("main;log", .to = SECONDS, .bytes = 1000 * MB, .lifetime = 1);
}

static void the_age_with_the_narrowest_interval_gives_the_rate(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge(tell_leak_under_a_working_set, 1, OFTEN);
    assert_non_null(strstr(verdict->leaks.items->evidence, "in blocks older than"));
    assert_float_equal(verdict->leaks.items->bytes_per_second, 30 * MB, 6 * MB);
}

/* As with the stacks of fibers: 3 GB are mapped, and RSS leaves room for 4 MB of them at most. */
static void mappings_count_as_far_as_they_are_resident_and_not_a_heaps(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) heaps = simulation_new(1, SECONDS, 512 * 1024), program = simulation_new(1, SECONDS, 1);
    leak(heaps, 48 * MB);
    heaps->unseen = creeping;
    heaps->mapped = 3000 * MB;
    program->heap = "mmap";
    simulation_allocate(program, "main;start_fiber",
                        (struct allocations){.to = SECONDS, .bytes = 3000 * MB, .size = 8 * MB});
    simulation_allocate(program, "main;innocent;GC_malloc;GC_unix_get_mem",
                        (struct allocations){.to = SECONDS, .bytes = 100 * MB, .size = MB});
    g_autoptr(hs_verdict) verdict = simulation_judge((struct simulation *[]){heaps, program}, 2);
    assert_int_equal(verdict->leaks.count, 2);
    assert_string_equal(verdict->leaks.items[0].site, "log");
    assert_float_equal(verdict->leaks.items[1].bytes, 3000 * MB, 30 * MB);
    assert_non_null(strstr(verdict->leaks.items[1].evidence, "at most 4.0 MB"));
    assert_float_equal(verdict->seconds_to_limit, 600 / (4.8 + 0.4), 30);
}

/* One block keeps its identity and birth, and grows. */
static struct hs_verdict *judge_one_block(int first_second, uint64_t id)
{
    static struct hs_stored_process process = {.name = "", .command = "", .until = 32};
    g_autoptr(GPtrArray) service = g_ptr_array_new();
    g_ptr_array_add(service, &process);
    g_autoptr(hs_trial) trial = hs_trial_new(service, NULL, 0);
    struct hs_timeline *timeline = trial->processes->views[HS_VIEW_HEAPS] = hs_timeline_new(trial->stacks, 0);
    for (int second = first_second; second <= 32; second++) {
        g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
        uint32_t location = hs_profile_named_location(profile, "stretch", "/src/program.c", 1);
        struct hs_sample *row = hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1);
        row->values[HS_INUSE_SPACE] = row->values[HS_ALLOC_SPACE] = (int64_t)(second * 8 * MB);
        row->id = id;
        hs_profile_add_fact(profile, "elapsed", "%d000000000", second);
        hs_timeline_add(timeline, profile);
    }
    hs_timeline_finish(timeline);
    return hs_verdict_of_trial(trial);
}

static void a_block_that_is_stretched_in_place_leaks(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge_one_block(1, 1);
    assert_int_equal(verdict->leaks.count, 1);
    assert_float_equal(verdict->leaks.items->bytes_per_second, 8 * MB, 1000);
}

/* A profile that would be too large has one row for each stack, and so no birth times. */
static void one_profile_without_births_clears_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge_one_block(32, 0);
    assert_int_equal(verdict->answer, HS_ANSWER_TOO_SHORT);
}

static void a_long_history_is_read_evenly_in_time(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct hs_history_file));
    for (uint64_t sequence = 1; sequence <= 10000; sequence += sequence < 9000 ? 100 : 1)
        g_array_append_vals(files, &(struct hs_history_file){.sequence = sequence, .reason = HS_REASON_PERIODIC}, 1);
    g_array_index(files, struct hs_history_file, 7).reason = HS_REASON_PEAK;
    g_autoptr(GArray) thinned = hs_history_thin(files, 40);
    const struct hs_history_file *kept = (const struct hs_history_file *)thinned->data;
    assert_in_range(thinned->len, 36, 40);
    assert_true(kept[0].sequence == 1 && kept[thinned->len - 3].sequence == 9998);
    unsigned peaks = 0;
    for (guint i = 1; i < thinned->len; i++) {
        assert_in_range(kept[i].sequence - kept[i - 1].sequence, 1, 400);
        peaks += kept[i].reason == HS_REASON_PEAK;
    }
    assert_int_equal(peaks, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_gets_its_name),
        cmocka_unit_test(a_few_samples_are_not_significant),
        cmocka_unit_test(a_few_kilobytes_are_no_leak),
        cmocka_unit_test(a_burst_does_not_lift_the_floor),
        cmocka_unit_test(a_working_set_drops_out_with_age),
        cmocka_unit_test(two_steps_are_no_leak),
        cmocka_unit_test(turnover_does_not_pass_for_a_rise),
        cmocka_unit_test(growth_that_fades_is_a_warm_up),
        cmocka_unit_test(a_long_warm_up_hides_no_leak),
        cmocka_unit_test(a_leak_that_slows_with_the_load_does_not_fade),
        cmocka_unit_test(growth_that_stopped_is_a_warm_up),
        cmocka_unit_test(a_backlog_is_a_leak),
        cmocka_unit_test(late_growth_is_too_short_to_tell),
        cmocka_unit_test(unless_it_is_a_small_part_of_the_heap),
        cmocka_unit_test(late_growth_that_lasts_for_days_is_a_leak),
        cmocka_unit_test(but_not_for_the_last_hours_of_a_week),
        cmocka_unit_test(nor_in_three_steps),
        cmocka_unit_test(a_tooth_is_no_late_growth),
        cmocka_unit_test(under_a_second_is_too_short),
        cmocka_unit_test(a_buffer_that_doubles_is_a_leak),
        cmocka_unit_test(so_is_one_that_is_freed_at_exit),
        cmocka_unit_test(so_is_one_whose_steps_are_uneven),
        cmocka_unit_test(and_one_that_had_a_copy_beside_it),
        cmocka_unit_test(a_table_that_was_resized_once_is_none),
        cmocka_unit_test(a_buffer_that_is_overdue_has_settled),
        cmocka_unit_test(a_refreshed_table_is_no_leak),
        cmocka_unit_test(nor_is_one_that_many_sites_filled),
        cmocka_unit_test(what_another_site_frees_at_once_hides_no_leak),
        cmocka_unit_test(nor_does_one_that_drains_much_faster),
        cmocka_unit_test(a_pool_that_is_slowly_replaced_is_no_leak),
        cmocka_unit_test(and_a_leak_beside_it_does_not_vouch_for_it),
        cmocka_unit_test(a_table_that_its_site_refreshes_for_another_caller_is_no_leak),
        cmocka_unit_test(a_sawtooth_in_step_with_the_profiles_is_no_leak),
        cmocka_unit_test(a_leak_shows_beside_a_cache_of_its_site),
        cmocka_unit_test(many_small_sites_go_to_their_caller),
        cmocka_unit_test(so_do_many_that_each_show_a_leak),
        cmocka_unit_test(and_one_among_them_that_shows_it_alone),
        cmocka_unit_test(a_caller_of_one_site_does_not_take_its_name),
        cmocka_unit_test(nor_does_a_librarys_loop),
        cmocka_unit_test(three_leaks_keep_their_names),
        cmocka_unit_test(three_warm_ups_are_not_their_callers_leak),
        cmocka_unit_test(nor_are_warm_ups_that_bursts_follow),
        cmocka_unit_test(a_leak_counts_its_own_stacks_and_all_of_them),
        cmocka_unit_test(two_leaks_show_between_start_up_and_teardown),
        cmocka_unit_test(a_leak_that_alone_is_freed_at_exit_shows),
        cmocka_unit_test(growth_that_was_freed_long_before_the_end_is_a_spike),
        cmocka_unit_test(a_spike_just_before_the_end_is_no_teardown),
        cmocka_unit_test(growth_that_stops_with_the_work_is_a_leak),
        cmocka_unit_test(loading_before_a_rest_is_not),
        cmocka_unit_test(nor_is_loading_before_some_work_and_a_rest),
        cmocka_unit_test(the_verdict_on_a_steady_leak_does_not_flap),
        cmocka_unit_test(growth_with_no_site_is_unexplained),
        cmocka_unit_test(so_is_growth_that_is_given_back_at_exit),
        cmocka_unit_test(a_leak_explains_its_overhead),
        cmocka_unit_test(a_small_leak_does_not_explain_large_growth),
        cmocka_unit_test(free_memory_that_grows_is_no_leak),
        cmocka_unit_test(rss_may_creep),
        cmocka_unit_test(a_part_has_the_error_of_the_heap_that_was_taken_from_it),
        cmocka_unit_test(creep_does_not_join_two_steps_into_a_slope),
        cmocka_unit_test(a_part_grows_only_if_rss_does),
        cmocka_unit_test(rss_that_goes_up_and_down_does_not_grow),
        cmocka_unit_test(unseen_memory_is_cleared_only_if_it_was_watched),
        cmocka_unit_test(so_is_a_heap_that_is_not_sampled_however_small),
        cmocka_unit_test(the_limit_is_forecast),
        cmocka_unit_test(the_smallest_visible_leak_is_found_and_a_fifth_of_it_is_not),
        cmocka_unit_test(sites_that_are_too_small_to_test_do_not_raise_the_bar),
        cmocka_unit_test(growth_with_too_few_samples_is_mostly_not_cleared),
        cmocka_unit_test(an_uneven_pace_widens_the_interval),
        cmocka_unit_test(the_age_with_the_narrowest_interval_gives_the_rate),
        cmocka_unit_test(mappings_count_as_far_as_they_are_resident_and_not_a_heaps),
        cmocka_unit_test(a_block_that_is_stretched_in_place_leaks),
        cmocka_unit_test(one_profile_without_births_clears_nothing),
        cmocka_unit_test(a_long_history_is_read_evenly_in_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
