/* The pprof reader and writer, and gzip. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/formats/gzip.h"
#include "exporter/formats/pprof.h"
#include "exporter/profile/totals.h"
#include "tests/unit/simulation.h"

/* Pieces of a message, byte by byte, so that the schema is not its own judge. Strings: "", "a", "b", "c". */
#define STRINGS "\x32\x00\x32\x01\x61\x32\x01\x62\x32\x01\x63"
#define TYPE "\x0a\x04\x08\x01\x10\x02"
#define FUNCTION(id, name) "\x2a\x04\x08" id "\x10" name
#define LOCATION(id, function) "\x22\x06\x08" id "\x22\x02\x08" function
#define SAMPLE(location) "\x12\x04\x08" location "\x10\x05"
#define TABLES STRINGS TYPE FUNCTION("\x01", "\x01") LOCATION("\x01", "\x01")
#define READ(bytes, error) hs_pprof_read(bytes, sizeof(bytes) - 1, "x.pb", error)
#define ASSERT_REFUSED(bytes, cause) assert_refused(bytes, sizeof(bytes) - 1, cause)

static void assert_refused(const void *bytes, size_t size, const char *cause)
{
    g_autoptr(GError) error = NULL;
    assert_null(hs_pprof_read(bytes, size, "x.pb", &error));
    if (!g_str_has_prefix(error->message, "x.pb: ") || !strstr(error->message, cause))
        fail_msg("`%s` lacks the name or `%s`", error->message, cause);
}

static const char *name_at(const struct hs_profile *profile, uint32_t sample, uint32_t frame)
{
    return profile->functions[profile->locations[profile->samples[sample].stack[frame]].lines[0].function].name;
}

static struct hs_profile *recorded_profile(void)
{
    g_autoptr(simulation) program = simulation_new(1, 10, 512 * 1024);
    simulation_allocate(program, "main;keep", (struct allocations){.from = -1, .to = 9, .bytes = 2e7, .size = 4000});
    program->heap = "gc";
    simulation_allocate(program, "main;churn",
                        (struct allocations){.to = 10, .bytes = 5e7, .size = 100, .lifetime = 1});
    return simulation_profile(program, 10, "final");
}

static struct hs_profile *written_and_read(const struct hs_profile *profile, enum hs_pprof_form form)
{
    g_autoptr(GBytes) bytes = hs_pprof_write(profile, form);
    struct hs_profile *copy = hs_pprof_read(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), "x.pb", NULL);
    assert_non_null(copy);
    return copy;
}

static void the_models_fields_survive(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = recorded_profile();
    hs_profile_add_fact(profile, "note", "one = two");
    hs_profile_add_comment(profile, "for people");
    g_autoptr(hs_profile) copy = written_and_read(profile, HS_PPROF_WHOLE);
    assert_string_equal(hs_profile_fact(copy, "format"), "1");
    assert_string_equal(hs_profile_fact(copy, "note"), "one = two");
    assert_int_equal(copy->comment_count, 1);
    assert_int_equal(copy->sample_count, profile->sample_count);
    for (uint32_t i = 0; i < copy->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i], *read = &copy->samples[i];
        assert_string_equal(read->heap, row->heap);
        assert_true(read->id == row->id && read->born == row->born && read->size == row->size && !read->label_count);
        assert_memory_equal(read->values, row->values, HS_HEAP_TYPE_COUNT * sizeof *row->values);
        for (uint32_t type = 0; type < HS_HEAP_TYPE_COUNT; type++)
            assert_float_equal(hs_sample_variance(read, type), hs_sample_variance(row, type),
                               0.002 * hs_sample_variance(row, type));
    }
}

static void a_scrape_is_merged_and_has_no_private_labels(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = recorded_profile();
    hs_sample_set_labels(profile, &profile->samples[0], &(struct hs_label){.key = "heapsip.failed", .number = 1}, 1);
    hs_sample_set_labels(profile, &profile->samples[5], &(struct hs_label){.key = "label", .text = "tenant"}, 1);
    g_autoptr(GBytes) plain = hs_pprof_encode(profile, HS_PPROF_SCRAPE);
    assert_null(memmem(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain), "heapsip.", 8));
    g_autoptr(hs_profile) scrape = written_and_read(profile, HS_PPROF_SCRAPE);
    assert_int_equal(scrape->sample_count, 3);
    assert_string_equal(scrape->samples[2].labels[0].text, "tenant");
    assert_int_equal(scrape->samples[0].size, 0);
    assert_int_not_equal(scrape->locations[0].address, scrape->locations[1].address);
    for (uint32_t type = 0; type < HS_HEAP_TYPE_COUNT; type++)
        assert_int_equal(hs_profile_total(scrape, type), hs_profile_total(profile, type));
}

static void sparse_ids_and_unpacked_numbers_pass(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile =
        READ(TABLES FUNCTION("\x70", "\x03") LOCATION("\x09", "\x70") SAMPLE("\x09") SAMPLE("\x01"), NULL);
    assert_string_equal(name_at(profile, 0, 0), "c");
    assert_string_equal(name_at(profile, 1, 0), "a");
    assert_int_equal(hs_profile_total(profile, 0), 10);
}

static void invalid_messages_are_refused(void **state G_GNUC_UNUSED)
{
    ASSERT_REFUSED("", "empty");
    ASSERT_REFUSED("\x32\x01\x61" TYPE, "not a pprof");
    ASSERT_REFUSED(STRINGS, "no sample types");
    ASSERT_REFUSED(TABLES TYPE SAMPLE("\x01"), "sample 0 has 1 values, but the profile has 2 types");
    ASSERT_REFUSED(TABLES FUNCTION("\x00", "\x01"), "function has the id 0");
    ASSERT_REFUSED(TABLES LOCATION("\x01", "\x01"), "location has the id 1");
    ASSERT_REFUSED(TABLES "\x1a\x02\x08\x07\x1a\x02\x08\x07", "mapping has the id 7");
    ASSERT_REFUSED(TABLES SAMPLE("\x02"), "names location 2");
    ASSERT_REFUSED(TABLES LOCATION("\x02", "\x05"), "names function 5");
    ASSERT_REFUSED(TABLES FUNCTION("\x02", "\x04"), "string beyond");
    ASSERT_REFUSED(TABLES "\x48\x01\x48\x02", "several profiles");
    ASSERT_REFUSED(TABLES "\x12\x01\x08", "sample 0 is damaged");
    ASSERT_REFUSED(TABLES "\x32\x01(\x38\x04", "regular expression");
}

static void a_newer_format_or_a_deeper_stack_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = recorded_profile();
    /* The writer makes no such row: two values, and 16,385 times location 1. */
    static const char start[] = STRINGS TYPE TYPE FUNCTION("\x01", "\x01")
        LOCATION("\x01", "\x01") "\x12\x89\x80\x01\x12\x02\x05\x05\x0a\x81\x80\x01";
    g_autofree char *frames = g_strnfill(HS_STACK_DEPTH_LIMIT + 1, 1);
    g_autoptr(GBytes) deep = g_string_free_to_bytes(g_string_append(g_string_new_len(start, sizeof start - 1), frames));
    assert_refused(g_bytes_get_data(deep, NULL), g_bytes_get_size(deep), "deeper than the limit");
    hs_profile_add_fact(profile, "format", "2");
    g_autoptr(GBytes) newer = hs_pprof_write(profile, HS_PPROF_WHOLE);
    assert_refused(g_bytes_get_data(newer, NULL), g_bytes_get_size(newer), "use a newer heapsip");
}

#define A_CALLS_B_CALLS_C \
    TABLES FUNCTION("\x02", "\x02") FUNCTION("\x03", "\x03") LOCATION("\x02", "\x02") \
        LOCATION("\x03", "\x03") "\x12\x07\x0a\x03\x03\x02\x01\x10\x05"

static void drop_frames_cuts_the_match_and_its_callees(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) dropped = READ(A_CALLS_B_CALLS_C "\x38\x02", NULL);
    assert_int_equal(dropped->samples[0].depth, 1);
    assert_string_equal(name_at(dropped, 0, 0), "a");
    g_autoptr(hs_profile) kept = READ(A_CALLS_B_CALLS_C "\x38\x02\x40\x02", NULL);
    assert_int_equal(kept->samples[0].depth, 3);
    g_autoptr(hs_profile) outermost = READ(A_CALLS_B_CALLS_C "\x38\x01", NULL);
    assert_int_equal(outermost->samples[0].depth, 3);
}

static void every_cut_of_a_file_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = recorded_profile();
    g_autoptr(GBytes) bytes = hs_pprof_write(profile, HS_PPROF_WHOLE);
    for (size_t size = 2; size < g_bytes_get_size(bytes); size++)
        assert_refused(g_bytes_get_data(bytes, NULL), size, "cut short");
}

static void gzip_joins_members_and_keeps_its_limit(void **state G_GNUC_UNUSED)
{
    enum { SIZE = 1 << 20 };
    g_autofree char *zeros = g_malloc0(SIZE);
    g_autoptr(GByteArray) joined = g_bytes_unref_to_array(hs_gzip(zeros, SIZE));
    g_autoptr(GBytes) second = hs_gzip("end", 3);
    g_byte_array_append(joined, g_bytes_get_data(second, NULL), g_bytes_get_size(second));
    g_autoptr(GBytes) whole = hs_gunzip(joined->data, joined->len, SIZE + 3, NULL);
    assert_string_equal((const char *)g_bytes_get_data(whole, NULL) + SIZE, "end");

    g_autoptr(GError) error = NULL;
    assert_null(hs_gunzip(joined->data, joined->len, SIZE, &error));
    assert_string_equal(error->message, "inflates to more than the limit of 1 MiB");
    joined->data[joined->len - 5] ^= 1;
    assert_refused(joined->data, joined->len, "damaged gzip");
}

/* 200 functions, each with 50 blocks of its number's size. */
static struct hs_profile *wide_profile(void)
{
    struct hs_profile *profile = hs_profile_new_heap(1);
    for (int function = 1; function <= 200; function++) {
        g_autofree char *name = g_strdup_printf("function_%d", function);
        uint32_t location = hs_profile_named_location(profile, name, NULL, 0);
        const uint32_t *stack = hs_profile_add_stack(profile, &location, 1);
        for (int block = 0; block < 50; block++) {
            struct hs_sample *row = hs_profile_add_sample(profile, stack, 1);
            row->values[HS_INUSE_SPACE] = function;
            row->id = profile->sample_count;
        }
    }
    return profile;
}

static void a_profile_past_the_readers_limit_loses_rows_and_keeps_its_total(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = wide_profile();
    const struct {
        size_t most_bytes;
        uint32_t rows;
    } cases[] = {{1000000, 10000}, {20000, 200}, {4000, 50}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) file = hs_pprof_write_within(profile, HS_PPROF_WHOLE, cases[i].most_bytes);
        g_autoptr(GBytes) plain =
            hs_gunzip(g_bytes_get_data(file, NULL), g_bytes_get_size(file), cases[i].most_bytes, NULL);
        assert_non_null(plain);
        g_autoptr(hs_profile) copy = hs_pprof_read(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain), "", NULL);
        assert_int_equal(copy->sample_count, cases[i].rows);
        assert_int_equal(hs_profile_total(copy, HS_INUSE_SPACE), hs_profile_total(profile, HS_INUSE_SPACE));
        assert_int_equal(hs_profile_fact(copy, "note") != NULL, i > 0);
        assert_string_equal(name_at(copy, 0, 0), i < 2 ? "function_1" : "[other stacks]");
    }
}

static void a_stack_past_the_readers_limit_loses_its_outer_frames(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
    const struct hs_line inlined[128] = {{hs_profile_add_function(profile, (struct hs_function){.name = "deep"}), 0}};
    hs_profile_add_location(profile, (struct hs_location){1, HS_NONE, G_N_ELEMENTS(inlined), inlined});
    hs_profile_add_sample(profile, hs_profile_add_stack(profile, (const uint32_t[256]){0}, 256), 256);
    g_autoptr(hs_profile) copy = written_and_read(profile, HS_PPROF_WHOLE);
    assert_int_equal(copy->samples[0].depth, HS_STACK_DEPTH_LIMIT / G_N_ELEMENTS(inlined));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_models_fields_survive),
        cmocka_unit_test(a_scrape_is_merged_and_has_no_private_labels),
        cmocka_unit_test(sparse_ids_and_unpacked_numbers_pass),
        cmocka_unit_test(invalid_messages_are_refused),
        cmocka_unit_test(a_newer_format_or_a_deeper_stack_is_refused),
        cmocka_unit_test(drop_frames_cuts_the_match_and_its_callees),
        cmocka_unit_test(every_cut_of_a_file_is_refused),
        cmocka_unit_test(gzip_joins_members_and_keeps_its_limit),
        cmocka_unit_test(a_profile_past_the_readers_limit_loses_rows_and_keeps_its_total),
        cmocka_unit_test(a_stack_past_the_readers_limit_loses_its_outer_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
