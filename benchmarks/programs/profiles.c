/* Makes the inputs of reading.bench and verdict.bench, and times the pprof writer.
 *   profiles stacks COUNT FILE    that many distinct stacks, 20 to 40 frames deep
 *   profiles week FOLDER          a week of a process with 2 GB live, as 1,000 profiles
 *   profiles worker SEED FOLDER   a week of a process with 100 MB live, as 168 profiles; with the seed 0, it leaks
 *   profiles writer               prints the milliseconds to encode, and to encode and compress, 20,000 live samples */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "exporter/formats/pprof.h"
#include "exporter/formats/save.h"
#include "tests/unit/simulation.h"

enum { FUNCTIONS = 5000, DEEPEST = 40, INTERVAL = 512 * 1024, WEEK = 7 * 86400, ROUNDS = 15 };

/* Each stack keeps most of the one before, as in a call tree, and has at least three frames of its own. */
static struct hs_profile *make_profile(uint32_t stacks, uint32_t samples_each, bool identified)
{
    struct hs_profile *profile = hs_profile_new_heap(INTERVAL);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < FUNCTIONS; i++) {
        g_autofree char *name = g_strdup_printf("module_%d::handle_request_%d", i / 50, i);
        g_autofree char *file = g_strdup_printf("/src/module_%d.cc", i / 50);
        hs_profile_named_location(profile, name, file, i);
    }
    uint32_t path[DEEPEST] = {0}, stack[DEEPEST], last_depth = 0;
    for (uint32_t i = 0; i < stacks; i++) {
        uint32_t depth = (uint32_t)g_rand_int_range(random, DEEPEST / 2, DEEPEST + 1);
        uint32_t shared = MIN(last_depth, depth - (uint32_t)g_rand_int_range(random, 3, i % 64 ? 7 : DEEPEST / 2));
        for (uint32_t frame = 0; frame < depth; frame++) {
            path[frame] = frame < shared ? path[frame] : (uint32_t)g_rand_int_range(random, 0, FUNCTIONS);
            stack[depth - 1 - frame] = path[frame];
        }
        last_depth = depth;
        const uint32_t *kept = hs_profile_add_stack(profile, stack, depth);
        for (uint32_t copy = 0; copy < samples_each; copy++) {
            struct hs_sample *row = hs_profile_add_sample(profile, kept, depth);
            row->heap = hs_profile_string(profile, "malloc");
            row->size = 16u << (i % 10);
            row->values[HS_INUSE_SPACE] = INTERVAL + (int64_t)row->size / 2;
            row->values[HS_INUSE_OBJECTS] = INTERVAL / (int64_t)row->size;
            row->id = identified ? g_rand_int(random) / 64 + 1 : 0;
            row->born = (int64_t)row->id * 99991;
        }
    }
    return profile;
}

static void make_week(const char *folder, uint32_t seed, double scale, double leaked, int profiles)
{
    g_autoptr(simulation) program = simulation_new(seed, WEEK, INTERVAL);
    for (int i = 0; i < 400; i++) {
        g_autofree char *stack =
            g_strdup_printf("main;run;poll;dispatch;route_%d;parse;handle_%d;site_%d", i % 7, i % 40, i);
        simulation_allocate(
            program, stack,
            i % 2 ? (struct allocations){.to = 3600, .bytes = 4e6 * scale, .size = 200}
                  : (struct allocations){.to = WEEK, .bytes = 8e7 * scale, .size = 900, .lifetime = WEEK / 20.0});
    }
    simulation_allocate(program, "main;run;log_request",
                        (struct allocations){.to = WEEK, .bytes = leaked, .size = 100});
    simulation_write(program, folder, (double)WEEK / profiles);
}

static double least_milliseconds(const struct hs_profile *profile,
                                 GBytes *write(const struct hs_profile *, enum hs_pprof_form))
{
    clock_t least = CLOCKS_PER_SEC;
    for (int i = 0; i < ROUNDS; i++) {
        clock_t start = clock();
        g_bytes_unref(write(profile, HS_PPROF_WHOLE));
        clock_t spent = clock() - start;
        least = MIN(least, spent);
    }
    return 1e3 * (double)least / CLOCKS_PER_SEC;
}

int main(int count, char **words)
{
    if (count == 4 && g_str_equal(words[1], "stacks")) {
        g_autoptr(hs_profile) profile = make_profile((uint32_t)strtoul(words[2], NULL, 10), 1, false);
        return !hs_save_profile(profile, HS_INUSE_SPACE, words[3], NULL);
    }
    if (count == 3 && g_str_equal(words[1], "week")) {
        make_week(words[2], 1, 1, 4e8, 1000);
        return 0;
    }
    if (count == 4 && g_str_equal(words[1], "worker")) {
        uint32_t seed = (uint32_t)strtoul(words[2], NULL, 10);
        make_week(words[3], seed, 1 / 16.0, seed ? 0 : 1e8, 168);
        return 0;
    }
    if (count == 2 && g_str_equal(words[1], "writer")) {
        g_autoptr(hs_profile) profile = make_profile(2000, 10, true);
        printf("%.1f %.1f\n", least_milliseconds(profile, hs_pprof_encode),
               least_milliseconds(profile, hs_pprof_write));
        return 0;
    }
    return 2;
}
