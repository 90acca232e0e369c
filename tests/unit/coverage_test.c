/* The parts of RSS, from a profile's facts, and the words for each. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/analysis/coverage.h"

enum { MB = 1000 * 1000 };

/* One row, which has allocated 1 GB. The facts are in megabytes. */
static struct hs_profile *holding(const char *heap, int64_t megabytes, const char *facts)
{
    struct hs_profile *profile = hs_profile_new_heap(1);
    struct hs_sample *row = hs_profile_add_sample(profile, hs_profile_allocate(profile, 0), 0);
    row->heap = hs_profile_string(profile, heap);
    row->values[HS_INUSE_SPACE] = megabytes * MB;
    row->values[HS_ALLOC_SPACE] = megabytes ? 1000 * MB : 0;
    g_auto(GStrv) words = g_strsplit_set(facts, " =", -1);
    for (char **word = words; *word; word += 2)
        hs_profile_add_fact(profile, word[0], g_ascii_isdigit(*word[1]) ? "%s000000" : "%s", word[1]);
    return profile;
}

static void assert_split(int64_t heap_megabytes, const char *facts, const char *wanted)
{
    g_autoptr(hs_profile) profile = holding("malloc", heap_megabytes, facts);
    struct hs_coverage coverage = hs_coverage_of(profile);
    g_autoptr(GString) found = g_string_new(NULL);
    for (enum hs_part_kind part = 0; part < HS_PART_COUNT; part++)
        if (coverage.parts[part].value)
            g_string_append_printf(found, " %s=%d", hs_part_words(profile, part).name,
                                   (int)(coverage.parts[part].value / MB));
    assert_string_equal(found->str + 1, wanted);
}

static void an_estimate_displaces_no_measured_part(void **state G_GNUC_UNUSED)
{
    assert_split(900, "rss=200 rss_files=20 rss_stacks=5 rss_mappings=50", "heaps=125 mappings=50 stacks=5 files=20");
    assert_split(900, "rss=200 rss_mappings=0 rss_backing=30 untouched=880", "heaps=20 free=10 unseen=170");
}

static void the_first_format_tells_free_from_unseen(void **state G_GNUC_UNUSED)
{
    assert_split(100, "rss=200 rss_mappings=0 rss_arenas=130", "heaps=100 free=30 unseen=70");
    assert_split(120, "rss=200 rss_mappings=0 rss_arenas=130", "heaps=120 free=10 unseen=70");
    assert_split(10, "rss=200 rss_shared=150 rss_mappings=140", "heaps=10 shared_mappings=140 shared=10 unseen=40");
}

static void a_program_break_that_no_sampled_allocator_used_is_unseen(void **state G_GNUC_UNUSED)
{
    assert_split(0, "rss=200 rss_mappings=0 rss_arenas=190 rss_backing=190", "unseen=200");
}

static void earlier_memory_is_neither_free_nor_unseen(void **state G_GNUC_UNUSED)
{
    assert_split(100, "rss=900 rss_mappings=0 rss_backing=600 earlier=800 earlier_arenas=500", "heaps=100");
    assert_split(100, "rss=950 rss_mappings=0 rss_backing=620 earlier=800 earlier_arenas=500",
                 "heaps=100 free=20 unseen=30");
    g_autoptr(hs_profile) profile = holding("malloc", 100, "rss=800 rss_mappings=0 rss_backing=500 earlier=800");
    struct hs_coverage coverage = hs_coverage_of(profile);
    g_autofree char *line = hs_coverage_describe(&coverage);
    assert_string_equal(line,
                        "RSS 800.0 MB = 100.0 MB sampled heaps + 700.0 MB earlier memory (from before attaching)");
    assert_null(coverage.advice);
}

static void assert_place(const char *heap, const char *facts, enum hs_part_kind part, const char *wanted)
{
    g_autoptr(hs_profile) profile = holding(heap, 1, facts);
    assert_string_equal(hs_part_words(profile, part).place, wanted);
}

static void a_part_is_named_for_its_runtime(void **state G_GNUC_UNUSED)
{
    assert_place("malloc", "allocator=glibc runtime=go", HS_PART_MAPPINGS, "Go's heap");
    assert_place("malloc", "name=node", HS_PART_MAPPINGS, "V8's JavaScript heap");
    assert_place("malloc", "name=node_exporter", HS_PART_MAPPINGS, "pages of direct mappings");
    assert_place("malloc", "allocator=jemalloc runtime=ruby", HS_PART_UNSEEN, "Ruby's object slots");
    assert_place("malloc", "allocator=jemalloc runtime=ruby", HS_PART_MAPPINGS, "pages of direct mappings");
    assert_place("ruby", "allocator=glibc runtime=ruby", HS_PART_UNSEEN, "memory that heapsip does not sample");
    assert_place("gc", "allocator=glibc", HS_PART_FREE, "free memory that libgc keeps");
}

static bool backs_a_heap(const char *facts, const char *module, const char *function, const char *label)
{
    g_autoptr(hs_profile) profile = holding("mmap", 1, facts);
    struct hs_line line = {.function = hs_profile_add_function(profile, (struct hs_function){.name = function})};
    uint32_t mapping = hs_profile_add_mapping(profile, (struct hs_mapping){.path = module});
    uint32_t location =
        hs_profile_add_location(profile, (struct hs_location){.mapping = mapping, .line_count = 1, .lines = &line});
    profile->samples->stack = &location;
    profile->samples->depth = 1;
    hs_sample_set_labels(profile, profile->samples, &(struct hs_label){.key = "label", .text = label}, 1);
    return hs_backs_runtime_heap(profile, profile->samples);
}

static void only_a_runtimes_own_mappings_back_its_heap(void **state G_GNUC_UNUSED)
{
    assert_true(backs_a_heap("", "/usr/lib/libjvm.so", "os::pd_commit_memory", ""));
    assert_false(backs_a_heap("", "/usr/lib/libjvm.so", "os::create_thread", "thread stack"));
    assert_false(backs_a_heap("runtime=jvm", "/usr/lib/libnio.so", "libnio.so+0x10", ""));
    assert_true(backs_a_heap("runtime=go", "/srv/shop", "x_cgo_mmap", ""));
    assert_true(backs_a_heap("runtime=go", "/srv/shop", "shop+0x10", ""));
    assert_false(backs_a_heap("runtime=go", "/srv/shop", "open_segment", ""));
    assert_false(backs_a_heap("runtime=python", "/usr/bin/python3.11", "python3.11+0x10", ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_estimate_displaces_no_measured_part),
        cmocka_unit_test(the_first_format_tells_free_from_unseen),
        cmocka_unit_test(a_program_break_that_no_sampled_allocator_used_is_unseen),
        cmocka_unit_test(earlier_memory_is_neither_free_nor_unseen),
        cmocka_unit_test(a_part_is_named_for_its_runtime),
        cmocka_unit_test(only_a_runtimes_own_mappings_back_its_heap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
