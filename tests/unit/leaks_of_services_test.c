/* The verdict on several processes. Each story runs with many seeds, and is there for one rule. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/analysis/verdict/wording.h"
#include "tests/unit/simulation.h"

#define MB 1e6
#define ALLOCATE(program, stack, ...) \
    simulation_allocate(program, stack, (struct allocations){.size = 8000, __VA_ARGS__})
enum { SEEDS = 20, ALLOWED_MISSES = 1, PROFILES = 12 };

struct service {
    uint32_t seed;
    GPtrArray *processes;
};

static struct simulation *start_idle(struct service *service, double starts, double seconds)
{
    struct simulation *process = simulation_new(1000 * service->seed + service->processes->len, seconds, 512 * 1024);
    process->starts = starts;
    process->every = seconds / PROFILES;
    g_ptr_array_add(service->processes, process);
    return process;
}

/* A process that is busy all its life. */
static struct simulation *start(struct service *service, double starts, double seconds)
{
    struct simulation *process = start_idle(service, starts, seconds);
    ALLOCATE(process, "main;churn", .to = seconds, .bytes = 200 * MB, .lifetime = seconds / 200);
    return process;
}

static struct simulation *leak(struct simulation *process, double bytes)
{
    ALLOCATE(process, "main;serve;store", .to = process->seconds, .bytes = bytes);
    return process;
}

static struct hs_verdict *judge(void (*tell)(struct service *service), uint32_t seed)
{
    g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func((GDestroyNotify)simulation_free);
    tell(&(struct service){seed, processes});
    return simulation_judge((struct simulation **)processes->pdata, processes->len);
}

/* `expected` is a pattern for the lines of the summary, joined by spaces. */
static void assert_summary(void (*tell)(struct service *service), const char *expected)
{
    unsigned misses = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_autoptr(hs_verdict) verdict = judge(tell, seed);
        g_auto(GStrv) lines = hs_verdict_summary(verdict);
        g_autofree char *found = g_strjoinv(" ", lines);
        if (!g_regex_match_simple(expected, found, G_REGEX_ANCHORED, 0) && ++misses > ALLOWED_MISSES)
            fail_msg("seed %u: `%s` is not `%s`", seed, found, expected);
    }
}

#define STORY(name, expected) \
    static void tell_##name(struct service *service); \
    static void name(void **state G_GNUC_UNUSED) \
    { \
        assert_summary(tell_##name, expected); \
    } \
    static void tell_##name(struct service *service)

#define LEAKS "store \\S+ leaks .*"
#define CLEAN "No leak found"

STORY(three_of_eight_workers_leak_beside_a_larger_parent, LEAKS "in 3 of 8 workers\\.")
{
    ALLOCATE(start(service, 0, 101), "main;load", .to = 1, .bytes = 400 * MB);
    for (int i = 0; i < 8; i++) {
        struct simulation *worker = start(service, 1, 100);
        ALLOCATE(worker, "main;serve;store", .from = -1, .to = -1, .bytes = 50 * MB);
        if (i % 3 == 0)
            leak(worker, 100 * MB);
    }
}

static void figures_are_sums_over_those_that_ran_together_without_what_they_inherited(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_verdict) verdict = judge(tell_three_of_eight_workers_leak_beside_a_larger_parent, 1);
    const struct hs_finding *found = verdict->leaks.items;
    assert_int_equal(found->pid_count, 3);
    assert_memory_equal(found->pids, ((int[]){101, 104, 107}), 3 * sizeof(int));
    assert_float_equal(found->bytes, 300 * MB, 45 * MB);
    assert_float_equal(found->bytes_per_second, 3 * MB, 0.6 * MB);
    assert_true(verdict->processes[1].answer == HS_ANSWER_LEAK && verdict->processes[2].answer == HS_ANSWER_NO_LEAK);
}

STORY(recycled_workers_show_a_leak_together, LEAKS "in (1[6-9]|20) of 20 workers")
{
    start(service, 0, 101);
    for (int generation = 0; generation < 10; generation++)
        for (int slot = 0; slot < 2; slot++)
            leak(start(service, 1 + 10 * generation, 9.9), 3 * MB);
}

static void recycled_workers_are_not_added_up_over_time(void **state G_GNUC_UNUSED)
{
    for (uint32_t seed = 0; seed < 5; seed++) {
        g_autoptr(hs_verdict) verdict = judge(tell_recycled_workers_show_a_leak_together, seed);
        assert_float_equal(verdict->leaks.items->bytes_per_second, 0.6 * MB, 0.25 * MB);
        assert_in_range(verdict->leaks.items->bytes, MB, 13 * MB);
    }
}

/* Each keeps 4 MB, and then takes a second to exit, in which it frees those. It has no periodic profile. */
static void recycle_forks(struct service *service, double working)
{
    start_idle(service, 0, 1 + 20 * (working + 1));
    for (int i = 0; i < 20; i++) {
        struct simulation *worker = start_idle(service, 1 + i * (working + 1), working + 1);
        worker->every = 0;
        ALLOCATE(worker, "main;load", .from = -1, .to = -1, .bytes = 30 * MB);
        ALLOCATE(worker, "main;serve;store", .to = working, .bytes = 4 * MB, .freed_at = working + 0.1);
    }
}

STORY(a_slow_exit_hides_no_leak_of_a_short_lived_worker, LEAKS)
{
    recycle_forks(service, 1.6);
}

STORY(workers_that_live_under_a_second_are_not_cleared, "Too short to tell: store .* workers, but each lived for under")
{
    recycle_forks(service, 0.6);
}

STORY(a_worker_is_no_passing_job_if_its_like_grow_too, LEAKS)
{
    start(service, 0, 1000);
    leak(start(service, 1, 80), 40 * MB);
    for (int i = 0; i < 4; i++) {
        struct simulation *worker = start_idle(service, 2 + i, 39);
        worker->interval = 8 * MB;
        leak(worker, 20 * MB);
    }
}

static void serve_briefly(struct simulation *worker, double seconds, double leaked)
{
    ALLOCATE(worker, "main;churn", .to = seconds, .bytes = 2 * leaked, .lifetime = 0.01);
    ALLOCATE(worker, "main;serve;store", .to = seconds, .bytes = leaked);
}

STORY(growth_under_a_brief_load_is_not_cleared, "Too short to tell: store .* the work soon ended. Record under a load")
{
    start_idle(service, 0, 101);
    serve_briefly(start_idle(service, 1, 100), 25, 80 * MB);
}

STORY(a_worker_that_stopped_for_want_of_work_is_no_elder, LEAKS)
{
    start_idle(service, 0, 101);
    serve_briefly(start_idle(service, 1, 100), 20, 60 * MB);
    for (int i = 0; i < 10; i++)
        leak(start(service, 1 + 20 * (i % 5), 20), 50 * MB);
}

static double small(double share G_GNUC_UNUSED)
{
    return 10 * MB;
}

/* Beside a larger process that is seen whole. */
static struct simulation *start_unhooked(struct service *service, double starts, double seconds)
{
    if (!service->processes->len)
        ALLOCATE(start(service, 0, 101), "main;load", .to = 1, .bytes = 100 * MB);
    struct simulation *process = start(service, starts, seconds);
    process->unseen = small;
    process->note = "Erlang's heaps are unseen: the VM is in a library.";
    process->every = 0;
    return process;
}

STORY(an_unsampled_heap_of_any_process_needs_readings_of_rss, "Too short to tell: no sampled site leaks")
{
    start_unhooked(service, 1, 100);
}

STORY(and_with_them_is_still_told_of, CLEAN ".*, in the memory that was sampled\\..* a heap is unseen")
{
    start_unhooked(service, 1, 100)->every = 10;
    start_unhooked(service, 60, 50);
}

STORY(unless_it_was_a_passing_jobs, CLEAN "[^,]*\\. It would")
{
    start_unhooked(service, 50, 5);
}

STORY(one_step_in_each_worker_is_no_slope, CLEAN)
{
    for (int i = 0; i < 8; i++)
        ALLOCATE(start(service, 0, 100), "main;serve;store", .from = 20 + 10 * i, .to = 21 + 10 * i, .bytes = 40 * MB);
}

STORY(and_hides_no_late_growth_of_one, "Too short to tell: store")
{
    ALLOCATE(start(service, 0, 100), "main;serve;store", .from = 20, .to = 62, .bytes = 100 * MB);
    ALLOCATE(start(service, 0, 100), "main;serve;store", .from = 62, .to = 100, .bytes = 100 * MB);
}

STORY(a_stray_sample_does_not_make_a_worker_leak, LEAKS "in 2 of 6 processes")
{
    for (int i = 0; i < 6; i++)
        leak(start(service, 0, 100), i < 2 ? 100 * MB : 2 * MB);
}

STORY(a_few_kilobytes_in_each_worker_are_no_leak, CLEAN)
{
    for (int i = 0; i < 16; i++) {
        struct simulation *worker = start_idle(service, 0, 100);
        worker->interval = 1;
        simulation_allocate(worker, "main;serve;store", (struct allocations){.to = 100, .bytes = 16e3, .size = 400});
    }
}

STORY(among_many_fading_caches_none_leaks_by_chance, CLEAN)
{
    for (int i = 0; i < 30; i++) {
        struct simulation *worker = start(service, 0, 100);
        for (int step = 0; step < 10; step++)
            ALLOCATE(worker, "main;serve;store", .from = 10 * step, .to = 10 * step + 10,
                     .bytes = 14 * MB * exp(-step / 2.2));
    }
}

STORY(a_young_process_warms_up_as_its_elder_did, CLEAN)
{
    ALLOCATE(start(service, 0, 100), "main;serve;store", .to = 10, .bytes = 100 * MB);
    leak(start(service, 101, 5), 50 * MB)->is_alive = true;
}

STORY(unless_it_has_outgrown_it, LEAKS)
{
    ALLOCATE(start(service, 0, 100), "main;serve;store", .to = 10, .bytes = 100 * MB);
    leak(start(service, 101, 30), 300 * MB)->is_alive = true;
}

STORY(a_parent_is_no_elder_of_its_workers, LEAKS)
{
    ALLOCATE(start(service, 0, 100), "main;serve;store", .to = 10, .bytes = 100 * MB);
    leak(start(service, 70, 30), 50 * MB);
}

STORY(nor_is_a_peer, LEAKS)
{
    ALLOCATE(start(service, 0, 100), "main;serve;store", .to = 10, .bytes = 100 * MB);
    leak(start(service, 101, 90), 100 * MB);
}

STORY(nor_one_that_still_grows, LEAKS)
{
    ALLOCATE(start(service, 0, 100), "main;serve;store", .from = 70, .to = 100, .bytes = 200 * MB);
    leak(start(service, 101, 30), 50 * MB);
}

STORY(a_job_that_grows_until_it_ends_is_no_leak, CLEAN)
{
    start(service, 0, 1000);
    leak(start(service, 300, 10), 100 * MB);
    leak(start(service, 600, 10), 100 * MB);
}

STORY(unless_it_ran_out_of_memory, LEAKS)
{
    start(service, 0, 1000);
    leak(start(service, 300, 10), 100 * MB)->is_out_of_memory = true;
}

STORY(or_the_history_ended_with_it, LEAKS)
{
    start(service, 0, 1000);
    leak(start(service, 990, 10), 100 * MB);
}

STORY(a_run_that_has_just_restarted_clears_nothing, LEAKS "pid 100")
{
    leak(start(service, 0, 100), 200 * MB);
    start(service, 101, 4)->is_alive = true;
}

STORY(a_run_that_was_fixed_makes_the_leak_an_earlier_one, CLEAN ".* In an earlier run, store ")
{
    leak(start(service, 0, 100), 200 * MB);
    start(service, 101, 60);
}

STORY(a_later_run_that_could_not_show_it_does_not, LEAKS)
{
    leak(start(service, 0, 100), 30 * MB);
    start(service, 101, 30);
}

STORY(nor_does_one_that_ended_before_the_leak_would_begin, LEAKS)
{
    ALLOCATE(start(service, 0, 36000), "main;serve;store", .from = 22000, .to = 36000, .bytes = 200 * MB);
    start(service, 36001, 15000);
}

STORY(nor_one_that_grows_there_too, LEAKS)
{
    leak(start(service, 0, 100), 200 * MB);
    ALLOCATE(start(service, 101, 45), "main;serve;store", .from = 32, .to = 45, .bytes = 90 * MB);
}

static double rising(double share)
{
    return 200 * MB * share;
}

STORY(nor_one_whose_rss_was_not_watched, "Memory grows")
{
    start(service, 0, 100)->unseen = rising;
    start(service, 101, 100)->every = 0;
}

STORY(nor_does_another_command, LEAKS)
{
    leak(start(service, 0, 100), 200 * MB);
    start(service, 101, 100)->command = "service --other";
}

STORY(nor_does_a_later_worker_with_other_work, LEAKS)
{
    start(service, 0, 202);
    leak(start(service, 1, 100), 200 * MB);
    start(service, 102, 100);
}

STORY(nor_does_a_later_run_that_had_nothing_to_do, LEAKS)
{
    leak(start(service, 0, 100), 200 * MB);
    ALLOCATE(start_idle(service, 101, 100), "main;load", .to = 1, .bytes = 50 * MB);
}

STORY(a_child_that_has_just_begun_casts_no_doubt, CLEAN)
{
    struct simulation *parent = start(service, 0, 100);
    parent->is_alive = true;
    ALLOCATE(parent, "main;load", .to = 1, .bytes = 30 * MB);
    leak(start(service, 99.5, 0.5), 100 * MB)->is_alive = true;
}

/* A process of 1 GB that grows by `gain` after attaching. Its cache holds `replaced` bytes of new entries by the end.
 */
static struct simulation *attach(struct service *service, double gain, double replaced)
{
    struct simulation *process = start(service, 0, 100);
    process->earlier = 1000 * MB;
    process->gain = gain;
    if (replaced > 0)
        ALLOCATE(process, "main;serve;refresh", .to = 100, .bytes = replaced);
    return process;
}

#define REPLACES "refresh \\S+ has gained .* but the process did not grow with it"
#define ONLY_STORE "(?!.*(refresh \\S+ leaks|About))" LEAKS

STORY(after_attaching_a_cache_that_replaces_is_no_leak,
      CLEAN ".* since attaching, but one in refresh \\S+ cannot be ruled out.*" REPLACES ".* unless that fills memory")
{
    attach(service, 0, 300 * MB);
}

STORY(a_few_profiles_clear_nothing_after_attaching, "Too short to tell.*" REPLACES)
{
    attach(service, 0, 300 * MB)->every = 0;
}

STORY(nor_with_a_little_fragmentation, "(?!.*leaks)(?!Too short).*" REPLACES)
{
    attach(service, 4 * MB, 300 * MB);
}

STORY(nor_while_garbage_levels_off, CLEAN ".*" REPLACES)
{
    attach(service, 130 * MB, 300 * MB)->gain_ends = 0.6;
}

STORY(nor_with_a_jump_in_the_last_profile, "(?!.*leaks)")
{
    attach(service, 45 * MB, 210 * MB)->gain_starts = 0.95;
}

STORY(nor_are_a_dozen_caches, CLEAN)
{
    struct simulation *process = attach(service, 0, 0);
    process->interval = 2 * MB;
    for (int i = 0; i < 12; i++) {
        g_autofree char *stack = g_strdup_printf("main;serve;refresh_%d", i);
        ALLOCATE(process, stack, .to = 100, .bytes = 2000 * MB * pow(0.72, i));
    }
}

STORY(nor_in_eight_workers, CLEAN)
{
    for (int i = 0; i < 8; i++)
        attach(service, 0, 10 * MB);
}

STORY(nor_is_one_that_replaces_at_random, CLEAN)
{
    ALLOCATE(attach(service, 0, 0), "main;serve;refresh", .to = 100, .bytes = 400 * MB, .mean_lifetime = 150);
}

STORY(after_attaching_a_leak_is_one, ONLY_STORE)
{
    leak(attach(service, 100 * MB, 0), 100 * MB);
}

STORY(also_with_a_final_profile_alone, ONLY_STORE)
{
    leak(attach(service, 100 * MB, 0), 100 * MB)->every = 0;
}

STORY(and_with_as_much_overhead_again, ONLY_STORE)
{
    leak(attach(service, 200 * MB, 0), 100 * MB);
}

STORY(and_in_memory_that_a_spike_has_left_free_since, ONLY_STORE)
{
    leak(attach(service, 300 * MB, 0), 100 * MB)->gain_ends = 0.1;
}

STORY(and_in_eight_workers, ONLY_STORE)
{
    for (int i = 0; i < 8; i++)
        leak(attach(service, 10 * MB, 0), 10 * MB);
}

STORY(a_leak_is_told_from_a_faster_cache, ONLY_STORE REPLACES)
{
    leak(attach(service, 100 * MB, 300 * MB), 100 * MB);
}

STORY(and_is_not_lost_in_its_own_overhead, ".*" LEAKS)
{
    leak(attach(service, 830 * MB, 1200 * MB), 400 * MB);
}

STORY(two_leaks_that_the_process_has_room_for_need_no_warning, "(?!.*About)" LEAKS "refresh \\S+ leaks")
{
    struct simulation *process = leak(attach(service, 340 * MB, 40 * MB), 300 * MB);
    ALLOCATE(process, "main;warm", .to = 5, .bytes = 200 * MB);
}

STORY(and_from_a_slower_one, ONLY_STORE REPLACES)
{
    leak(attach(service, 300 * MB, 150 * MB), 300 * MB);
}

STORY(but_not_from_one_at_its_own_pace, "(?=.*store \\S+ leaks)(?=.*refresh \\S+ leaks).* may only be replacing")
{
    leak(attach(service, 200 * MB, 200 * MB), 200 * MB);
}

STORY(a_cache_that_also_grows_leaks_at_the_pace_of_the_process,
      "refresh \\S+ leaks 3\\.[5-7] GB an hour.* also replaces")
{
    attach(service, 100 * MB, 400 * MB);
}

STORY(and_casts_doubt_if_that_is_much_slower, "Too short to tell: refresh")
{
    attach(service, 50 * MB, 400 * MB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_of_eight_workers_leak_beside_a_larger_parent),
        cmocka_unit_test(figures_are_sums_over_those_that_ran_together_without_what_they_inherited),
        cmocka_unit_test(recycled_workers_show_a_leak_together),
        cmocka_unit_test(recycled_workers_are_not_added_up_over_time),
        cmocka_unit_test(a_slow_exit_hides_no_leak_of_a_short_lived_worker),
        cmocka_unit_test(workers_that_live_under_a_second_are_not_cleared),
        cmocka_unit_test(a_worker_is_no_passing_job_if_its_like_grow_too),
        cmocka_unit_test(growth_under_a_brief_load_is_not_cleared),
        cmocka_unit_test(a_worker_that_stopped_for_want_of_work_is_no_elder),
        cmocka_unit_test(an_unsampled_heap_of_any_process_needs_readings_of_rss),
        cmocka_unit_test(and_with_them_is_still_told_of),
        cmocka_unit_test(unless_it_was_a_passing_jobs),
        cmocka_unit_test(one_step_in_each_worker_is_no_slope),
        cmocka_unit_test(and_hides_no_late_growth_of_one),
        cmocka_unit_test(a_stray_sample_does_not_make_a_worker_leak),
        cmocka_unit_test(a_few_kilobytes_in_each_worker_are_no_leak),
        cmocka_unit_test(among_many_fading_caches_none_leaks_by_chance),
        cmocka_unit_test(a_young_process_warms_up_as_its_elder_did),
        cmocka_unit_test(unless_it_has_outgrown_it),
        cmocka_unit_test(a_parent_is_no_elder_of_its_workers),
        cmocka_unit_test(nor_is_a_peer),
        cmocka_unit_test(nor_one_that_still_grows),
        cmocka_unit_test(a_job_that_grows_until_it_ends_is_no_leak),
        cmocka_unit_test(unless_it_ran_out_of_memory),
        cmocka_unit_test(or_the_history_ended_with_it),
        cmocka_unit_test(a_run_that_has_just_restarted_clears_nothing),
        cmocka_unit_test(a_run_that_was_fixed_makes_the_leak_an_earlier_one),
        cmocka_unit_test(a_later_run_that_could_not_show_it_does_not),
        cmocka_unit_test(nor_does_one_that_ended_before_the_leak_would_begin),
        cmocka_unit_test(nor_one_that_grows_there_too),
        cmocka_unit_test(nor_one_whose_rss_was_not_watched),
        cmocka_unit_test(nor_does_another_command),
        cmocka_unit_test(nor_does_a_later_worker_with_other_work),
        cmocka_unit_test(nor_does_a_later_run_that_had_nothing_to_do),
        cmocka_unit_test(a_child_that_has_just_begun_casts_no_doubt),
        cmocka_unit_test(after_attaching_a_cache_that_replaces_is_no_leak),
        cmocka_unit_test(a_few_profiles_clear_nothing_after_attaching),
        cmocka_unit_test(nor_with_a_little_fragmentation),
        cmocka_unit_test(nor_while_garbage_levels_off),
        cmocka_unit_test(nor_with_a_jump_in_the_last_profile),
        cmocka_unit_test(nor_are_a_dozen_caches),
        cmocka_unit_test(nor_in_eight_workers),
        cmocka_unit_test(nor_is_one_that_replaces_at_random),
        cmocka_unit_test(after_attaching_a_leak_is_one),
        cmocka_unit_test(also_with_a_final_profile_alone),
        cmocka_unit_test(and_with_as_much_overhead_again),
        cmocka_unit_test(and_in_memory_that_a_spike_has_left_free_since),
        cmocka_unit_test(and_in_eight_workers),
        cmocka_unit_test(a_leak_is_told_from_a_faster_cache),
        cmocka_unit_test(and_is_not_lost_in_its_own_overhead),
        cmocka_unit_test(two_leaks_that_the_process_has_room_for_need_no_warning),
        cmocka_unit_test(and_from_a_slower_one),
        cmocka_unit_test(but_not_from_one_at_its_own_pace),
        cmocka_unit_test(a_cache_that_also_grows_leaks_at_the_pace_of_the_process),
        cmocka_unit_test(and_casts_doubt_if_that_is_much_slower),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
