#include "exporter/analysis/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/analysis/generated_code.h"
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

static bool has_heap(const struct hs_profile *profile, const char *heap)
{
    for (uint32_t i = 0; i < profile->sample_count; i++)
        if (g_str_equal(profile->samples[i].heap, heap))
            return true;
    return false;
}

static const struct hs_part_words general_words[HS_PART_COUNT] = {
    [HS_PART_HEAPS] = {"heaps", "the sampled heaps",
                       "Compare two profiles with `heapsip diff`. If they are alike, the program is writing to blocks "
                       "that it allocated earlier, and `heapsip top` shows how large those are.",
                       .is_benign = false},
    [HS_PART_FREE] = {"free", "free memory that malloc keeps",
                      "Look at the peak profile, and try malloc_trim(), MALLOC_ARENA_MAX=2 or another allocator.",
                      .is_benign = true},
    [HS_PART_MAPPINGS] = {"mappings", "pages of direct mappings",
                          "`heapsip top --heap mmap` shows who made those mappings, and how large they are when full.",
                          .is_benign = false},
    [HS_PART_SHARED_MAPPINGS] = {"shared_mappings", "pages of shared mappings",
                                 "They count in the RSS of every process that touches them, but exist once. "
                                 "`heapsip top --heap mmap` shows how large they are when full.",
                                 .is_benign = true},
    [HS_PART_STACKS] = {"stacks", "the stacks of threads",
                        "`heapsip top --heap mmap` shows who created the threads. If their number is steady, look for "
                        "deep recursion.",
                        .is_benign = false},
    [HS_PART_SHARED] = {"shared", "shared memory",
                        "Compare two runs of `pmap -x PID`, and look for memfd, /dev/shm and System V segments.",
                        .is_benign = false},
    [HS_PART_FILES] = {"files", "pages of mapped files", "The kernel takes those back when memory is short.",
                       .is_benign = true},
    [HS_PART_UNSEEN] = {"unseen", "memory that heapsip does not sample",
                        "It may be global variables, or a heap that is made with raw system calls. Compare two runs "
                        "of `pmap -x PID` to find the mapping, and see whether `--heap mmap` has it.",
                        .is_benign = false},
    [HS_PART_COPIED] = {"copied", "private pages that were copied after a fork",
                        "RSS hides this growth, and PSS shows it. A write copies an inherited page, and reference "
                        "counts and garbage collectors write too. Keep shared data in few large objects, or call "
                        "Python's gc.freeze() or Ruby's Process.warmup before the fork.",
                        .is_benign = false},
    [HS_PART_MAPPED_FILES] = {"mapped_files", "ever more mappings of files",
                              "`pmap PID` names the files: look for a missing munmap. The kernel can take their pages "
                              "back, but a process may have only vm.max_map_count mappings.",
                              .is_benign = false},
};

static const struct hs_manager libgc = {.place = "free memory that libgc keeps",
                                        .advice = "Look at the peak profile, and try GC_UNMAP_THRESHOLD=1."};
static const struct hs_manager erlang = {
    .place = "free memory that Erlang's allocators keep",
    .advice = "Look at the peak profile, and at erlang:system_info({allocator_sizes, A})."};

/* A runtime's unsampled heap is either in the mmap view or in no view. */
static const struct hs_manager *manager_of(const struct hs_profile *profile, enum hs_part_kind part)
{
    struct hs_managers managers = hs_managers_of(profile);
    if (part == HS_PART_FREE)
        return has_heap(profile, "gc") ? &libgc : has_heap(profile, "erlang") ? &erlang : managers.allocator;
    const struct hs_manager *runtime = managers.runtime;
    if (!runtime || !runtime->place || has_heap(profile, runtime->name))
        return NULL;
    return part == HS_PART_UNSEEN || (part == HS_PART_MAPPINGS && runtime->mapper) ? runtime : NULL;
}

struct hs_part_words hs_part_words(const struct hs_profile *profile, enum hs_part_kind part)
{
    struct hs_part_words words = general_words[part];
    const struct hs_manager *manager = manager_of(profile, part);
    if (manager) {
        words.place = manager->place;
        words.advice = manager->advice;
    }
    return words;
}

struct sums {
    struct hs_estimate heaps;
    int64_t from_malloc, pools, mappings; /* in use */
    int64_t ever_allocated;
};

static struct sums add_up(const struct hs_profile *profile, uint32_t in_use)
{
    struct sums sums = {0};
    uint32_t allocated = hs_profile_find_type(profile, "alloc_space");
    for (const struct hs_sample *row = profile->samples; row < profile->samples + profile->sample_count; row++) {
        const char *heap = hs_sample_heap(row);
        int64_t bytes = MAX(row->values[in_use], 0);
        if (g_str_equal(heap, "mmap")) {
            sums.mappings = hs_add(sums.mappings, bytes);
            continue;
        }
        hs_estimate_add(&sums.heaps, hs_estimate_of(row, in_use));
        sums.ever_allocated = hs_add(sums.ever_allocated, allocated == HS_NONE ? 0 : MAX(row->values[allocated], 0));
        if (g_str_equal(heap, "malloc"))
            sums.from_malloc = hs_add(sums.from_malloc, bytes);
        else if (bytes && !is_runtime_heap(heap))
            sums.pools = hs_add(sums.pools, bytes);
    }
    sums.heaps.value = MAX(sums.heaps.value, 0);
    return sums;
}

/* glibc's arenas held a known share of it. Another allocator's regions are known only once they hold a sample. */
static void set_earlier_apart(const struct hs_profile *profile, struct hs_coverage *coverage)
{
    int64_t earlier = fact(profile, "earlier"), *kept = &coverage->parts[HS_PART_FREE].value;
    int64_t in_arenas = take(kept, MIN(earlier, fact(profile, "earlier_arenas")));
    int64_t elsewhere = take(&coverage->parts[HS_PART_UNSEEN].value, earlier - in_arenas);
    coverage->earlier_in_heap = in_arenas + take(kept, earlier - in_arenas - elsewhere);
    coverage->earlier = coverage->earlier_in_heap + elsewhere;
}

/* Each part takes its bytes from what those before it leave, so the measured ones come first. */
static void split(const struct hs_profile *profile, const struct sums *sums, struct hs_coverage *coverage)
{
    struct hs_estimate *parts = coverage->parts;
    int64_t left = fact(profile, "rss"), resident = fact(profile, "rss_mappings");
    int64_t files = take(&left, fact(profile, "rss_files")), shared = take(&left, fact(profile, "rss_shared"));
    int64_t private = hs_profile_fact(profile, "rss_private_mappings") ? fact(profile, "rss_private_mappings")
                                                                       : MAX(resident - shared, 0);
    parts[HS_PART_FILES].value = files;
    parts[HS_PART_SHARED_MAPPINGS].value = take(&shared, resident - private);
    parts[HS_PART_SHARED].value = shared;
    parts[HS_PART_STACKS].value = take(&left, fact(profile, "rss_stacks"));
    int64_t mappings = take(&left, private);

    /* The blocks of a pool may lie in direct mappings, and then count once, as a heap. */
    int64_t pooled = take(&mappings, sums->pools);
    int64_t heaps = take(&left, hs_subtract(sums->heaps.value - pooled, fact(profile, "untouched")));
    if (!hs_profile_fact(profile, "rss_mappings")) /* unmeasured, so taken to be resident */
        mappings = take(&left, MAX(fact(profile, "mapped"), sums->mappings) - sums->pools);
    parts[HS_PART_MAPPINGS].value = mappings;
    parts[HS_PART_HEAPS].value = heaps + pooled;

    /* An allocator that is not sampled may use the program break too, so no more is free than was seen allocated. */
    int64_t beyond_blocks = hs_profile_fact(profile, "rss_backing") ? fact(profile, "rss_backing") - heaps
                                                                    : fact(profile, "rss_arenas") - sums->from_malloc;
    parts[HS_PART_FREE].value = take(&left, MIN(beyond_blocks, hs_add(sums->ever_allocated, fact(profile, "earlier"))));
    parts[HS_PART_UNSEEN].value = left;
    set_earlier_apart(profile, coverage);
    parts[HS_PART_HEAPS].variance = parts[HS_PART_FREE].variance = parts[HS_PART_UNSEEN].variance =
        sums->heaps.variance;
    parts[HS_PART_COPIED].value = fact(profile, "rss_copied");
    parts[HS_PART_MAPPED_FILES].value = fact(profile, "mapped_files");
}

static const char *advise(const struct hs_profile *profile, const char *opening, enum hs_part_kind part)
{
    struct hs_part_words words = hs_part_words(profile, part);
    g_autofree char *text = g_strdup_printf("%s %s. %s", opening, words.place, words.advice);
    return g_intern_string(text);
}

static const char *advise_on_rest(const struct hs_profile *profile, const struct hs_coverage *coverage)
{
    if (coverage->kept_free > coverage->rest / 2)
        return advise(profile, "Most of RSS is unseen: it is", HS_PART_FREE);
    bool was_larger = fact(profile, "peak") - coverage->heaps > coverage->rest / 2;
    if (was_larger && !hs_profile_fact(profile, "rss_backing"))
        return advise(profile, "Most of RSS is unseen. The heap was larger before, so it is likely", HS_PART_FREE);
    return advise(profile, "Most of RSS is unseen: it lies in", HS_PART_UNSEEN);
}

/* The library's notes on a heap that it cannot hook all call it unseen. That on attaching says so only of frees. */
const char *hs_unsampled_heap_advice(const struct hs_profile *profile)
{
    const struct hs_manager *runtime = manager_of(profile, HS_PART_MAPPINGS);
    if (runtime)
        return advise(profile, "Only its resident size can show a leak in", HS_PART_MAPPINGS);
    for (const struct hs_fact *note = profile->facts; note < profile->facts + profile->fact_count; note++)
        if (g_str_equal(note->key, "note") && strstr(note->value, " unseen") &&
            !strstr(note->value, "frees are unseen"))
            return "A note says that a heap is unseen. Only its resident size can show a leak there.";
    return NULL;
}

struct hs_coverage hs_coverage_of(const struct hs_profile *profile)
{
    struct hs_coverage coverage = {.rss = fact(profile, "rss")};
    uint32_t type = hs_profile_find_type(profile, "inuse_space");
    if (type == HS_NONE || coverage.rss == 0)
        return (struct hs_coverage){0};
    struct sums sums = add_up(profile, type);
    const struct hs_estimate *parts = coverage.parts;
    split(profile, &sums, &coverage);
    coverage.heaps = parts[HS_PART_HEAPS].value;
    coverage.mappings = parts[HS_PART_MAPPINGS].value + parts[HS_PART_SHARED_MAPPINGS].value;
    coverage.stacks = parts[HS_PART_STACKS].value;
    coverage.files = parts[HS_PART_FILES].value + parts[HS_PART_SHARED].value;
    coverage.rest = parts[HS_PART_FREE].value + parts[HS_PART_UNSEEN].value;
    coverage.explained = coverage.heaps + coverage.mappings;
    if (hs_profile_fact(profile, "view"))
        return coverage; /* the mmap view lacks the heaps, so it cannot tell what is unseen */

    int64_t error = MAX(0, hs_subtract(hs_estimate_interval(sums.heaps).high, sums.heaps.value));
    int64_t most = MAX(coverage.rss / 2, NOTABLE_BYTES);
    coverage.kept_free = MAX(0, parts[HS_PART_FREE].value - error);
    coverage.kept_free_place = hs_part_words(profile, HS_PART_FREE).place;
    coverage.mostly_unseen = coverage.rest - error > most;
    if (coverage.mostly_unseen)
        coverage.advice = advise_on_rest(profile, &coverage);
    else if (coverage.mappings > most && manager_of(profile, HS_PART_MAPPINGS))
        coverage.advice = advise(profile, "Most of RSS lies in", HS_PART_MAPPINGS);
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
                 {coverage->earlier, "earlier memory (from before attaching)"},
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
        g_string_append_printf(text, ", of which %s is %s", hs_format_bytes((double)coverage->kept_free).text,
                               coverage->kept_free_place);
    int64_t copied = coverage->parts[HS_PART_COPIED].value;
    if (copied >= NOTABLE_BYTES / 2)
        g_string_append_printf(text, "; %s of it is %s", hs_format_bytes((double)copied).text,
                               general_words[HS_PART_COPIED].place);
    return g_string_free(text, false);
}

static bool has_note(const struct hs_profile *profile, const char *opening)
{
    for (uint32_t i = 0; i < profile->fact_count; i++)
        if (g_str_equal(profile->facts[i].key, "note") && g_str_has_prefix(profile->facts[i].value, opening))
            return true;
    return false;
}

char **hs_profile_caveats(const struct hs_profile *profile)
{
    GPtrArray *sentences = g_ptr_array_new();
    for (uint32_t i = 0; i < profile->fact_count; i++)
        if (strcmp(profile->facts[i].key, "note") == 0)
            g_ptr_array_add(sentences, g_strdup(profile->facts[i].value));
    if (fact(profile, "widest_sample_bytes") > fact(profile, "sample_bytes") &&
        !has_note(profile, "The sampling interval was widened"))
        g_ptr_array_add(sentences,
                        g_strdup_printf("The gap between samples was widened from %s to as much as %s, to bound the "
                                        "cost. Estimates stay unbiased, with wider intervals.",
                                        hs_format_bytes((double)fact(profile, "sample_bytes")).text,
                                        hs_format_bytes((double)fact(profile, "widest_sample_bytes")).text));
    if (fact(profile, "lost_samples") && !has_note(profile, "The ledger had no room for"))
        g_ptr_array_add(sentences, g_strdup_printf("%" PRId64 " samples found no room, so up to %s in use is missing.",
                                                   fact(profile, "lost_samples"),
                                                   hs_format_bytes((double)fact(profile, "lost_bytes")).text));
    if (fact(profile, "evicted_stacks"))
        g_ptr_array_add(sentences, g_strdup_printf("%" PRId64 " stacks with nothing in use gave up their room; what "
                                                   "they allocated counts under [other stacks].",
                                                   fact(profile, "evicted_stacks")));
    const char *on_names = hs_generated_code_advice(profile);
    if (on_names)
        g_ptr_array_add(sentences, g_strdup(on_names));
    g_ptr_array_add(sentences, NULL);
    return (char **)g_ptr_array_free(sentences, false);
}
