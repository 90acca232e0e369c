/* The verdict's hit and false-alarm rates over seeded, simulated histories. HISTORIES=N runs N for each schedule. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "exporter/analysis/verdict/leaks.h"
#include "tests/unit/simulation.h"

#define MB 1e6
#define BETWEEN(low, high) g_rand_double_range(program->random, low, high)
#define ALLOCATE(stack, ...) simulation_allocate(program, stack, (struct allocations){__VA_ARGS__})

enum schedule { REGULAR, SPARSE, PEAK_AND_FINAL, SCHEDULE_COUNT };
enum leak { STEADY, STEPWISE, DOUBLING, CREEPING, MANY_STACKS, PARTIAL, BESIDE_CACHE, LATE, LEAK_COUNT };

static const char *const schedule_names[] = {"regular", "sparse", "peak and final"};
static const char *const leak_names[] = {"steady",      "stepwise", "doubling realloc", "creeping realloc",
                                         "many stacks", "partial",  "beside a cache",   "after start-up"};

static double scale_between(struct simulation *program, double low, double high)
{
    return exp(BETWEEN(log(low), log(high)));
}

static void add_cache(struct simulation *program, const char *stack, double bytes, double size)
{
    ALLOCATE(stack, .to = BETWEEN(0.02, 0.45) * program->seconds, .bytes = bytes, .size = size);
}

static void add_fading_cache(struct simulation *program, const char *stack, double bytes, double size)
{
    double step = program->seconds / 20, kept = exp(-step / (BETWEEN(0.04, 0.2) * program->seconds));
    for (int i = 0; i < 20 && bytes * pow(kept, i) * (1 - kept) >= size; i++)
        ALLOCATE(stack, .from = i * step, .to = (i + 1) * step, .bytes = bytes * pow(kept, i) * (1 - kept),
                 .size = size);
}

static void add_ring(struct simulation *program, const char *stack, double bytes, double size)
{
    double share = BETWEEN(0.05, 0.45);
    ALLOCATE(stack, .to = program->seconds, .bytes = bytes / share, .size = size, .lifetime = share * program->seconds);
}

/* Filled at once, then replaced at random. */
static void add_pool(struct simulation *program, const char *stack, double bytes, double size)
{
    double lifetime = scale_between(program, 0.05, 2) * program->seconds, filled = 0.03 * program->seconds;
    ALLOCATE(stack, .to = filled, .bytes = bytes, .size = size, .mean_lifetime = lifetime);
    ALLOCATE(stack, .from = filled, .to = program->seconds + filled, .bytes = bytes * program->seconds / lifetime,
             .size = size, .mean_lifetime = lifetime);
}

static void add_sawtooth(struct simulation *program, const char *stack, double bytes, double size)
{
    double period = BETWEEN(0.05, 0.45) * program->seconds;
    for (int i = 0; i * period < program->seconds; i++)
        ALLOCATE(stack, .from = i * period, .to = (i + 1) * period, .bytes = bytes, .size = size,
                 .freed_at = (i + 1) * period);
}

static void add_bursts(struct simulation *program, const char *stack, double bytes, double size)
{
    for (int left = g_rand_int_range(program->random, 1, 5); left > 0; left--) {
        double start = BETWEEN(0, 1) * program->seconds, length = BETWEEN(0.02, 0.12) * program->seconds;
        ALLOCATE(stack, .from = start, .to = start + length / 3, .bytes = bytes, .size = size,
                 .freed_at = start + length);
    }
}

static void add_buffer(struct simulation *program, const char *stack, double bytes, double until, bool doubles)
{
    int steps = doubles ? 10 : 60;
    double last = doubles ? BETWEEN(0.5, 1) * until : until * (steps - 1) / steps;
    for (int i = 0; i < steps; i++) {
        double share = doubles ? ldexp(1, i + 1 - steps) : (i + 1.0) / steps;
        double born = doubles ? last * share : until * i / steps,
               replaced = doubles ? 2 * born : until * (i + 1) / steps;
        ALLOCATE(stack, .from = born, .to = born, .size = bytes * share, .freed_at = i + 1 < steps ? replaced : 0);
    }
}

static void add_settled_buffer(struct simulation *program, const char *stack, double bytes, double size)
{
    add_buffer(program, stack, bytes, BETWEEN(0.05, 0.4) * program->seconds, size < 1000);
}

static const struct {
    const char *name;
    void (*add)(struct simulation *program, const char *stack, double bytes, double size);
} innocents[] = {{"cache", add_cache},
                 {"fading", add_fading_cache},
                 {"ring", add_ring},
                 {"pool", add_pool},
                 {"sawtooth", add_sawtooth},
                 {"bursts", add_bursts},
                 {"buffer", add_settled_buffer}};

static void add_innocents(struct simulation *program)
{
    int large = g_rand_int_range(program->random, 1, 7), small = g_rand_int_range(program->random, 100, 300);
    for (int i = 0; i < large + small; i++) {
        int kind = g_rand_int_range(program->random, 0, G_N_ELEMENTS(innocents));
        g_autofree char *stack = g_strdup_printf("main;serve;%s_%d", innocents[kind].name, i);
        double bytes =
            i < large ? scale_between(program, 10 * MB, 200 * MB) : scale_between(program, 0.02 * MB, 4 * MB);
        innocents[kind].add(program, stack, bytes, scale_between(program, 32, fmin(bytes / 20, MB)));
    }
}

static void add_leak(struct simulation *program, enum leak kind, double bytes)
{
    const char *stack = "main;serve;culprit";
    double size = scale_between(program, 32, 0.3 * MB), end = program->seconds;
    int parts = g_rand_int_range(program->random, 5, 30);
    double phase = BETWEEN(0.1, 0.9);
    if (kind == STEADY || kind == PARTIAL || kind == BESIDE_CACHE || kind == LATE)
        ALLOCATE(stack, .from = kind == LATE ? BETWEEN(0.1, 0.45) * end : 0, .to = end, .bytes = bytes, .size = size);
    if (kind == PARTIAL)
        ALLOCATE(stack, .to = end, .bytes = 5 * bytes, .size = size, .mean_lifetime = end / 100);
    if (kind == BESIDE_CACHE) {
        add_cache(program, "main;start;culprit", 100 * MB, size);
        add_ring(program, "main;relay;culprit", 20 * MB, size);
    }
    if (kind == DOUBLING || kind == CREEPING)
        add_buffer(program, stack, bytes, end, kind == DOUBLING);
    for (int i = 0; kind == STEPWISE && i < parts; i++)
        ALLOCATE(stack, .from = (i + phase) * end / parts, .to = (i + phase + 0.05) * end / parts,
                 .bytes = bytes / parts, .size = size);
    for (int i = 0; kind == MANY_STACKS && i < parts; i++) {
        g_autofree char *through = g_strdup_printf("main;route_%d;culprit", i);
        ALLOCATE(through, .to = end, .bytes = bytes / parts, .size = size / 8);
    }
}

static struct hs_verdict *judge(struct simulation *program, enum schedule schedule)
{
    if (schedule != PEAK_AND_FINAL && BETWEEN(0, 1) < 0.3)
        simulation_tear_down(program, 0.995 * program->seconds);
    program->every =
        schedule == PEAK_AND_FINAL ? 0 : program->seconds / (schedule == SPARSE ? BETWEEN(5, 12) : BETWEEN(12, 38));
    return simulation_judge(&program, 1);
}

static struct simulation *start_program(uint32_t seed)
{
    struct simulation *program = simulation_new(seed, 0, 512 * 1024);
    program->seconds = scale_between(program, 3, 7 * 86400);
    add_innocents(program);
    return program;
}

static unsigned histories(void)
{
    const char *count = getenv("HISTORIES");
    return count ? (unsigned)strtoul(count, NULL, 10) : 100;
}

static unsigned count_false_alarms(const struct hs_verdict *verdict, uint32_t seed)
{
    unsigned count = 0;
    for (const struct hs_finding *leak = verdict->leaks.items; leak < verdict->leaks.items + verdict->leaks.count;
         leak++) {
        if (!g_str_equal(leak->site, "culprit")) {
            print_message("  seed %u: %s, %.1f MB: %s\n", seed, leak->site, (double)leak->bytes / MB, leak->evidence);
            count = 1;
        }
    }
    return count;
}

static void clean_histories_raise_few_alarms(void **state G_GNUC_UNUSED)
{
    for (enum schedule schedule = 0; schedule < SCHEDULE_COUNT; schedule++) {
        unsigned alarms = 0;
        for (uint32_t i = 0; i < histories(); i++) {
            uint32_t seed = 100000 * schedule + i;
            g_autoptr(simulation) program = start_program(seed);
            g_autoptr(hs_verdict) verdict = judge(program, schedule);
            alarms += count_false_alarms(verdict, seed);
        }
        print_message("%s: false alarms in %u of %u\n", schedule_names[schedule], alarms, histories());
        assert_true(alarms <= histories() / 100);
    }
}

struct score {
    unsigned tried[LEAK_COUNT], found[LEAK_COUNT];
    unsigned all_tried, all_found, steady_found, rate_held;
};

static void try_leak(struct score *score, enum schedule schedule, enum leak kind, uint32_t seed)
{
    g_autoptr(simulation) program = start_program(seed);
    double bytes = scale_between(program, 20 * MB, 200 * MB), rate = bytes / program->seconds;
    add_leak(program, kind, bytes);
    g_autoptr(hs_verdict) verdict = judge(program, schedule);
    score->tried[kind]++;
    score->all_tried++;
    for (const struct hs_finding *leak = verdict->leaks.items; leak < verdict->leaks.items + verdict->leaks.count;
         leak++) {
        if (!g_str_equal(leak->site, "culprit"))
            continue;
        score->found[kind]++;
        score->all_found++;
        if (kind == STEADY || kind == PARTIAL || kind == BESIDE_CACHE || kind == MANY_STACKS) {
            score->steady_found++;
            score->rate_held += leak->rate_low <= rate && rate <= leak->rate_high;
        }
        return;
    }
}

/* Two profiles cannot show a buffer grow unless little else comes and goes, so those kinds are left to leaks_test.c. */
static void leaks_of_20_megabytes_are_found(void **state G_GNUC_UNUSED)
{
    for (enum schedule schedule = 0; schedule < SCHEDULE_COUNT; schedule++) {
        struct score score = {0};
        for (uint32_t i = 0; score.all_tried < histories(); i++) {
            enum leak kind = i % LEAK_COUNT;
            if (schedule != PEAK_AND_FINAL || (kind != DOUBLING && kind != CREEPING))
                try_leak(&score, schedule, kind, 1000000 + 100000 * schedule + i);
        }
        print_message("%s: found %u of %u; the interval held a steady rate in %u of %u\n", schedule_names[schedule],
                      score.all_found, score.all_tried, score.rate_held, score.steady_found);
        for (enum leak kind = 0; kind < LEAK_COUNT; kind++)
            if (score.found[kind] < score.tried[kind])
                print_message("  %s: %u of %u\n", leak_names[kind], score.found[kind], score.tried[kind]);
        assert_true(score.all_found >= 0.95 * score.all_tried);
        assert_true(score.rate_held >= 0.88 * score.steady_found);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clean_histories_raise_few_alarms),
        cmocka_unit_test(leaks_of_20_megabytes_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
