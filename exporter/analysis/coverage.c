#include "exporter/analysis/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/analysis/estimate.h"
#include "exporter/base/text.h"
#include "exporter/profile/filter.h"

/* Less than this is the data of libraries and the like, which no one hunts. */
enum { NOTABLE_BYTES = 16 * 1000 * 1000 };

static int64_t fact(const struct hs_profile *profile, const char *key)
{
    return MAX(0, hs_profile_fact_number(profile, key, 0));
}

static int64_t take(int64_t *left, int64_t wanted)
{
    int64_t taken = CLAMP(wanted, 0, *left);
    *left -= taken;
    return taken;
}

/* The host leaves what backs these out of the mmap view. Any other heap is a pool of the program's own. */
static bool is_runtime_heap(const char *heap)
{
    static const char *const names[] = {"gc", "binary", "process", "ets", "erlang", "python", "ruby", NULL};
    return g_strv_contains(names, heap);
}

static const char *advise(const struct hs_profile *profile, const struct hs_coverage *coverage, bool has_collector)
{
    if (coverage->kept_free > coverage->rest / 2)
        return "Most of RSS is unseen: it is free memory that malloc keeps, between blocks that are still in use. Look "
               "at the peak profile, and try malloc_trim(), MALLOC_ARENA_MAX=2 or another allocator.";
    if (has_collector)
        return "Most of RSS is unseen, and is likely free memory that the runtime keeps: look at the peak profile. For "
               "libgc try GC_UNMAP_THRESHOLD=1, and for Erlang see erlang:system_info({allocator_sizes, A}).";
    if (fact(profile, "peak") - coverage->heaps > coverage->rest / 2)
        return "Most of RSS is unseen. The heap was larger before, so this is likely free memory that the allocator "
               "keeps: look at the peak profile, and try malloc_trim(), MALLOC_ARENA_MAX=2 or another allocator.";
    return "Most of RSS is unseen: free memory that an allocator keeps, or a heap that heapsip does not sample. Try "
           "`--heap mmap` to see who mapped it, `run --small-objects` for Ruby and Python, and MALLOC_ARENA_MAX=2 for "
           "a program with many threads.";
}

struct hs_coverage hs_coverage_of(const struct hs_profile *profile)
{
    struct hs_coverage coverage = {.rss = fact(profile, "rss")};
    uint32_t type = hs_profile_find_type(profile, "inuse_space");
    if (type == HS_NONE || coverage.rss == 0)
        return (struct hs_coverage){0};
    struct hs_estimate heaps = {0}, inside_mappings = {0}, mappings = {0}, from_malloc = {0};
    bool has_collector = false;
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const char *heap = hs_sample_heap(&profile->samples[i]);
        bool is_mapping = strcmp(heap, "mmap") == 0;
        hs_estimate_add(is_mapping ? &mappings : &heaps, hs_estimate_of(&profile->samples[i], type));
        has_collector = has_collector || strcmp(heap, "gc") == 0 || strcmp(heap, "erlang") == 0;
        if (strcmp(heap, "malloc") == 0)
            hs_estimate_add(&from_malloc, hs_estimate_of(&profile->samples[i], type));
        else if (!is_mapping && !is_runtime_heap(heap))
            hs_estimate_add(&inside_mappings, hs_estimate_of(&profile->samples[i], type));
    }
    int64_t mapped = MAX(fact(profile, "mapped"), mappings.value);
    int64_t resident = CLAMP(hs_profile_fact_number(profile, "rss_mappings", mapped), 0, mapped);

    coverage.rest = coverage.rss;
    coverage.files = take(&coverage.rest, fact(profile, "rss_files"));
    coverage.stacks = take(&coverage.rest, fact(profile, "rss_stacks"));
    int64_t shared = take(&coverage.rest, fact(profile, "rss_shared"));
    coverage.heaps = take(&coverage.rest, heaps.value);
    /* A pool may lie in direct mappings, which must not count again. */
    int64_t direct = MAX(0, hs_subtract(resident, inside_mappings.value));
    coverage.mappings = take(&coverage.rest, direct);
    coverage.mappings += take(&shared, direct - coverage.mappings);
    coverage.files += shared;
    coverage.explained = coverage.heaps + coverage.mappings;
    if (!hs_profile_fact(profile, "view"))
        coverage.kept_free =
            CLAMP(hs_subtract(fact(profile, "rss_arenas"), hs_estimate_interval(from_malloc).high), 0, coverage.rest);

    /* The mmap view lacks the heaps, so it cannot tell what is unseen. */
    int64_t surely_unseen = hs_subtract(coverage.rest, hs_subtract(hs_estimate_interval(heaps).high, heaps.value));
    coverage.mostly_unseen = !hs_profile_fact(profile, "view") && surely_unseen > MAX(coverage.rss / 2, NOTABLE_BYTES);
    coverage.advice = coverage.mostly_unseen ? advise(profile, &coverage, has_collector) : NULL;
    return coverage;
}

char *hs_coverage_describe(const struct hs_coverage *coverage)
{
    const struct {
        int64_t bytes;
        const char *name;
    } parts[] = {{coverage->heaps, "sampled heaps"},
                 {coverage->mappings, "direct mappings"},
                 {coverage->stacks, "stacks"},
                 {coverage->files, "files"},
                 {coverage->rest, "other"}};
    GString *text = g_string_new(NULL);
    g_string_printf(text, "RSS %s", hs_format_bytes((double)coverage->rss).text);
    const char *joint = "=";
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (parts[i].bytes) {
            g_string_append_printf(text, " %s %s %s", joint, hs_format_bytes((double)parts[i].bytes).text,
                                   parts[i].name);
            joint = "+";
        }
    }
    if (coverage->kept_free >= NOTABLE_BYTES)
        g_string_append_printf(text, ", of which %s is free memory that malloc keeps",
                               hs_format_bytes((double)coverage->kept_free).text);
    return g_string_free(text, false);
}

char **hs_profile_caveats(const struct hs_profile *profile)
{
    GPtrArray *sentences = g_ptr_array_new();
    for (uint32_t i = 0; i < profile->fact_count; i++)
        if (strcmp(profile->facts[i].key, "note") == 0)
            g_ptr_array_add(sentences, g_strdup(profile->facts[i].value));
    if (fact(profile, "widest_sample_bytes") > fact(profile, "sample_bytes"))
        g_ptr_array_add(sentences,
                        g_strdup_printf("The gap between samples was widened from %s to as much as %s, to bound the "
                                        "cost. Estimates stay unbiased, with wider intervals.",
                                        hs_format_bytes((double)fact(profile, "sample_bytes")).text,
                                        hs_format_bytes((double)fact(profile, "widest_sample_bytes")).text));
    if (fact(profile, "lost_samples"))
        g_ptr_array_add(sentences, g_strdup_printf("%" PRId64 " samples found no room, so up to %s in use is missing.",
                                                   fact(profile, "lost_samples"),
                                                   hs_format_bytes((double)fact(profile, "lost_bytes")).text));
    if (fact(profile, "evicted_stacks"))
        g_ptr_array_add(sentences, g_strdup_printf("%" PRId64 " stacks with nothing in use gave up their room; what "
                                                   "they allocated counts under [other stacks].",
                                                   fact(profile, "evicted_stacks")));
    g_ptr_array_add(sentences, NULL);
    return (char **)g_ptr_array_free(sentences, false);
}
