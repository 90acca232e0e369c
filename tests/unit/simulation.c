#include "tests/unit/simulation.h"

#include <inttypes.h>
#include <math.h>

#include "exporter/analysis/verdict/leaks.h"
#include "exporter/formats/save.h"
#include "exporter/profile/totals.h"

enum { TRAIL_POINTS = 24 };

struct simulated_stack {
    char *folded;
    const char *heap;
};

struct simulated_sample {
    double born, dies, size, weight;
    guint stack;
};

static void free_stack(gpointer stack)
{
    g_free(((struct simulated_stack *)stack)->folded);
    g_free(stack);
}

struct simulation *simulation_new(uint32_t seed, double seconds, double interval)
{
    struct simulation *simulation = g_new(struct simulation, 1);
    *simulation = (struct simulation){.random = g_rand_new_with_seed(seed),
                                      .seconds = seconds,
                                      .interval = interval,
                                      .process = seed,
                                      .heap = "malloc",
                                      .samples = g_array_new(false, false, sizeof(struct simulated_sample)),
                                      .stacks = g_ptr_array_new_with_free_func(free_stack)};
    return simulation;
}

void simulation_free(struct simulation *simulation)
{
    g_rand_free(simulation->random);
    g_array_unref(simulation->samples);
    g_ptr_array_unref(simulation->stacks);
    g_free(simulation);
}

static double exponential(struct simulation *simulation)
{
    return -log1p(-g_rand_double(simulation->random));
}

static guint find_stack(struct simulation *simulation, const char *folded)
{
    for (guint i = simulation->stacks->len; i-- > 0;)
        if (g_str_equal(((struct simulated_stack *)simulation->stacks->pdata[i])->folded, folded))
            return i;
    struct simulated_stack stack = {g_strdup(folded), simulation->heap};
    g_ptr_array_add(simulation->stacks, g_memdup2(&stack, sizeof stack));
    return simulation->stacks->len - 1;
}

void simulation_allocate(struct simulation *simulation, const char *stack, struct allocations allocations)
{
    double size = round(allocations.size), count = fmax(1, round(allocations.bytes / size));
    struct simulated_sample sample = {.size = size, .stack = find_stack(simulation, stack)};
    sample.weight = round(size / -expm1(-size / simulation->interval));
    for (int64_t block = 0;; block++) {
        block += (int64_t)(exponential(simulation) * simulation->interval / size);
        if ((double)block >= count)
            break;
        sample.born = allocations.from + (allocations.to - allocations.from) * ((double)block + 0.5) / count;
        sample.dies = allocations.freed_at > 0 ? allocations.freed_at : INFINITY;
        if (allocations.lifetime > 0)
            sample.dies = fmin(sample.dies, sample.born + allocations.lifetime);
        if (allocations.mean_lifetime > 0)
            sample.dies = fmin(sample.dies, sample.born + allocations.mean_lifetime * exponential(simulation));
        if (sample.born < simulation->seconds)
            g_array_append_val(simulation->samples, sample);
    }
    simulation->numbered = false;
}

void simulation_tear_down(struct simulation *simulation, double seconds)
{
    for (guint i = 0; i < simulation->samples->len; i++) {
        struct simulated_sample *sample = &g_array_index(simulation->samples, struct simulated_sample, i);
        sample->dies = fmax(sample->born, fmin(sample->dies, seconds));
    }
}

static int by_birth(gconstpointer left, gconstpointer right)
{
    double first = ((const struct simulated_sample *)left)->born,
           second = ((const struct simulated_sample *)right)->born;
    return (first > second) - (first < second);
}

static const struct simulated_sample *in_order(struct simulation *simulation)
{
    if (!simulation->numbered)
        g_array_sort(simulation->samples, by_birth);
    simulation->numbered = true;
    return (const struct simulated_sample *)simulation->samples->data;
}

static void add_trail(struct simulation *simulation, struct hs_profile *profile)
{
    const struct simulated_sample *samples = in_order(simulation);
    g_autoptr(GString) trail = g_string_new(NULL);
    for (int point = 0; point < TRAIL_POINTS; point++) {
        double seconds = simulation->seconds * (point + 0.5) / TRAIL_POINTS, live = 0;
        for (guint i = 0; i < simulation->samples->len && samples[i].born <= seconds; i++)
            live += samples[i].dies > seconds ? samples[i].weight : 0;
        g_string_append_printf(trail, "%s%.0f:%.0f", point ? "," : "", seconds * 1e9, live);
    }
    hs_profile_add_fact(profile, "trail", "%s", trail->str);
}

/* The first rows are the stacks', in order. */
static void add_stack_rows(const struct simulation *simulation, struct hs_profile *profile)
{
    for (guint i = 0; i < simulation->stacks->len; i++) {
        const struct simulated_stack *stack = simulation->stacks->pdata[i];
        g_auto(GStrv) names = g_strsplit(stack->folded, ";", -1);
        uint32_t depth = g_strv_length(names), *locations = hs_profile_allocate(profile, depth * sizeof *locations);
        for (uint32_t frame = 0; frame < depth; frame++)
            locations[depth - 1 - frame] = hs_profile_named_location(
                profile, names[frame],
                g_str_has_prefix(names[frame], "lib_") ? "/usr/include/library.h" : "/src/program.c", 7);
        hs_profile_add_sample(profile, locations, depth)->heap = hs_profile_string(profile, stack->heap);
    }
}

/* Objects are rounded as a running sum, which has no bias. */
static void add_weight(struct hs_profile *profile, struct hs_sample *row, uint32_t objects,
                       const struct simulated_sample *sample, double *objects_so_far)
{
    double variance = sample->weight * (sample->weight - sample->size);
    row->values[objects] += llround(*objects_so_far + sample->weight / sample->size) - llround(*objects_so_far);
    *objects_so_far += sample->weight / sample->size;
    row->values[objects + 1] += llround(sample->weight);
    hs_sample_set_variance(profile, row, objects,
                           hs_sample_variance(row, objects) + variance / (sample->size * sample->size));
    hs_sample_set_variance(profile, row, objects + 1, hs_sample_variance(row, objects + 1) + variance);
}

struct hs_profile *simulation_profile(struct simulation *simulation, double seconds, const char *reason)
{
    const struct simulated_sample *samples = in_order(simulation);
    struct hs_profile *profile = hs_profile_new_heap((int64_t)simulation->interval);
    add_stack_rows(simulation, profile);
    guint count = 0;
    double allocated_objects = 0, live_objects = 0;
    for (; count < simulation->samples->len && samples[count].born <= seconds; count++) {
        const struct simulated_sample *sample = &samples[count];
        add_weight(profile, &profile->samples[sample->stack], HS_ALLOC_OBJECTS, sample, &allocated_objects);
        if (sample->dies <= seconds)
            continue;
        struct hs_sample stack = profile->samples[sample->stack];
        struct hs_sample *row = hs_profile_add_sample(profile, stack.stack, stack.depth);
        add_weight(profile, row, HS_INUSE_OBJECTS, sample, &live_objects);
        row->heap = stack.heap;
        row->size = (uint64_t)sample->size;
        row->id = count + 1;
        row->born = llround(sample->born * 1e9);
    }
    hs_profile_add_fact(profile, "process", "%016" PRIx64, simulation->process);
    hs_profile_add_fact(profile, "reason", "%s", reason);
    hs_profile_add_fact(profile, "elapsed", "%.0f", seconds * 1e9);
    hs_profile_add_fact(profile, "samples", "%u", count);
    if (seconds == simulation->seconds)
        add_trail(simulation, profile);
    return profile;
}

double simulation_peak_time(struct simulation *simulation)
{
    const struct simulated_sample *samples = in_order(simulation);
    g_autoptr(GArray) deaths = g_array_copy(simulation->samples);
    struct simulated_sample *dying = (struct simulated_sample *)deaths->data;
    for (guint i = 0; i < deaths->len; i++)
        dying[i].born = dying[i].dies;
    g_array_sort(deaths, by_birth);
    double live = 0, most = 0, when = 0;
    for (guint i = 0, dead = 0; i < simulation->samples->len; i++) {
        for (live += samples[i].weight; dead < deaths->len && dying[dead].dies <= samples[i].born; dead++)
            live -= dying[dead].weight;
        when = live > most ? samples[i].born : when;
        most = fmax(most, live);
    }
    return when;
}

static void write_profile(struct simulation *simulation, const char *folder, unsigned sequence, double seconds,
                          const char *reason)
{
    g_autoptr(hs_profile) profile = simulation_profile(simulation, seconds, reason);
    g_autofree char *path = g_strdup_printf("%s/%08u.%s.pb.gz", folder, sequence, reason);
    if (g_mkdir_with_parents(folder, 0700) != 0 || !hs_save_profile(profile, HS_INUSE_SPACE, path, NULL))
        g_error("cannot write %s", path);
}

void simulation_write(struct simulation *simulation, const char *folder, double every)
{
    unsigned sequence = 1;
    for (; sequence * every < simulation->seconds; sequence++)
        write_profile(simulation, folder, sequence, sequence * every, "periodic");
    write_profile(simulation, folder, sequence, simulation_peak_time(simulation), "peak");
    write_profile(simulation, folder, sequence + 1, simulation->seconds, "final");
}

static void observe(struct hs_timeline *timeline, struct simulation *simulation, double seconds, const char *reason)
{
    g_autoptr(hs_profile) profile = simulation_profile(simulation, seconds, reason);
    hs_profile_add_fact(profile, "memory_limit", "1000000000");
    hs_profile_add_fact(profile, "memory_used", "400000000");
    if (simulation->note)
        hs_profile_add_fact(profile, "note", "%s", simulation->note);
    if (simulation->unseen || simulation->kept_free) {
        double share = seconds / simulation->seconds, live = (double)hs_profile_live_bytes(profile);
        double arenas = live + (simulation->kept_free ? simulation->kept_free(share) : 0);
        hs_profile_add_fact(profile, "rss", "%.0f", arenas + (simulation->unseen ? simulation->unseen(share) : 0));
        hs_profile_add_fact(profile, "rss_arenas", "%.0f", arenas);
        hs_profile_add_fact(profile, "rss_mappings", "0");
        hs_profile_add_fact(profile, "mapped", "%.0f", simulation->mapped);
    }
    if (simulation->earlier > 0) {
        double starts = simulation->gain_starts, ends = simulation->gain_ends > 0 ? simulation->gain_ends : 1;
        double share = CLAMP((seconds / simulation->seconds - starts) / (ends - starts), 0, 1);
        double arenas = simulation->earlier + simulation->gain * share;
        hs_profile_add_fact(profile, "earlier", "%.0f", simulation->earlier);
        hs_profile_add_fact(profile, "rss", "%.0f", arenas + g_rand_double_range(simulation->random, 0, 2e6));
        hs_profile_add_fact(profile, "rss_elapsed", "%.0f", seconds * 1e9);
        hs_profile_add_fact(profile, "rss_mappings", "0");
    }
    hs_timeline_add(timeline, profile);
}

static struct hs_timeline *record(struct simulation *simulation, struct hs_stacks *stacks)
{
    struct hs_timeline *timeline = hs_timeline_new(stacks, 0);
    for (int i = 1; simulation->every > 0 && (i + 0.01) * simulation->every < simulation->seconds; i++)
        observe(timeline, simulation, i * simulation->every, "periodic");
    if (!simulation->is_alive)
        observe(timeline, simulation, simulation_peak_time(simulation), "peak");
    observe(timeline, simulation, simulation->seconds, simulation->is_alive ? "periodic" : "final");
    hs_timeline_finish(timeline);
    return timeline;
}

static double bytes_kept(const struct simulation *simulation)
{
    double bytes = 0;
    for (guint i = 0; i < simulation->samples->len; i++) {
        const struct simulated_sample *sample = &g_array_index(simulation->samples, struct simulated_sample, i);
        bytes += sample->dies > simulation->seconds ? sample->weight : 0;
    }
    return bytes;
}

struct hs_verdict *simulation_judge(struct simulation *const *processes, unsigned count)
{
    g_autoptr(GPtrArray) service = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < count; i++) {
        const struct simulation *process = processes[i];
        struct hs_stored_process stored = {.name = "service",
                                           .command = (char *)(process->command ? process->command : "service"),
                                           .pid = 100 + (int)service->len,
                                           .started = process->starts,
                                           .until = process->starts + process->seconds,
                                           .has_ended = !process->is_alive,
                                           .end = process->is_out_of_memory ? (struct hs_end){.kind = HS_END_OOM}
                                                                            : (struct hs_end){0},
                                           .size = bytes_kept(process)};
        if (!g_str_equal(process->heap, "mmap"))
            g_ptr_array_add(service, g_memdup2(&stored, sizeof stored));
    }
    g_autoptr(hs_trial) trial = hs_trial_new(service, NULL, 0);
    for (unsigned i = 0, index = 0; i < count; i++) {
        bool is_view = g_str_equal(processes[i]->heap, "mmap");
        index += i && !is_view;
        trial->processes[index].views[is_view ? HS_VIEW_MAPPINGS : HS_VIEW_HEAPS] = record(processes[i], trial->stacks);
    }
    return hs_verdict_of_trial(trial);
}
