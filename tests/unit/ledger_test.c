/* From a ledger, forged or damaged, to its profiles. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "exporter/collector/recording.h"
#include "exporter/formats/load.h"
#include "tests/support/forged_ledger.h"

static struct forged_ledger ledger;
static struct hs_symbols *symbols;

static int forge(void **state G_GNUC_UNUSED)
{
    forge_ledger(&ledger);
    return 0;
}

static struct hs_profile *profile_of(enum hs_mark_kind moment, enum hs_view view, GArray *addresses)
{
    g_autoptr(hs_process) process = hs_process_open(store_ledger(&ledger, sizeof ledger), symbols, NULL);
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read(process->descriptor, moment, NULL);
    return hs_process_profile(process, copy, moment, view, HS_REASON_PERIODIC, addresses);
}

static int64_t sum(const struct hs_profile *profile, uint32_t type)
{
    int64_t total = 0;
    for (uint32_t i = 0; i < profile->sample_count; i++)
        total += profile->samples[i].values[type];
    return total;
}

static int64_t total_at(enum hs_mark_kind moment, enum hs_view view, uint32_t type)
{
    g_autoptr(hs_profile) profile = profile_of(moment, view, NULL);
    return sum(profile, type);
}

static const char *frame_name(const struct hs_profile *profile, uint32_t position)
{
    return profile->functions[profile->locations[profile->samples[0].stack[position]].lines[0].function].name;
}

static void moments_and_views_have_their_own_samples(void **state G_GNUC_UNUSED)
{
    assert_int_equal(total_at(HS_NOW, HS_VIEW_HEAPS, HS_INUSE_SPACE), 3000);
    assert_int_equal(total_at(HS_MARK_PEAK, HS_VIEW_HEAPS, HS_INUSE_SPACE), 52000);
    assert_int_equal(total_at(HS_NOW, HS_VIEW_HEAPS, HS_ALLOC_SPACE), 53000);
    assert_int_equal(total_at(HS_NOW, HS_VIEW_MAPPINGS, HS_INUSE_SPACE), 8192);
}

static void frames_of_each_kind_are_named(void **state G_GNUC_UNUSED)
{
    ledger.cells[FORGED_STACK].stack.flags = HS_STACK_TOO_DEEP;
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(hs_profile) profile = profile_of(HS_NOW, HS_VIEW_HEAPS, addresses);
    assert_string_equal(frame_name(profile, 0), "server+0x1000");
    assert_string_equal(frame_name(profile, 1), "grow");
    assert_string_equal(frame_name(profile, 2), "0x7000");
    assert_string_equal(frame_name(profile, 3), "[stack too deep]");
    assert_int_equal(g_array_index(addresses, uint64_t, 0), 0x1230);
    assert_string_equal(hs_profile_fact(profile, "mapped"), "8192");
}

/* Block 2 stands for 2.5 objects. The sum over 2,000 processes has a deviation of 22; the bound is 5 of those. */
static void objects_are_rounded_without_bias_and_alike_in_every_profile(void **state G_GNUC_UNUSED)
{
    int64_t objects = 0;
    for (ledger.header.id = 0; ledger.header.id < 2000; ledger.header.id++) {
        int64_t now = total_at(HS_NOW, HS_VIEW_HEAPS, HS_INUSE_OBJECTS) - 100;
        assert_int_equal(total_at(HS_MARK_PEAK, HS_VIEW_HEAPS, HS_INUSE_OBJECTS) - 1, now);
        objects += now;
    }
    assert_in_range(objects, 4890, 5110);
}

/* The total is 102.5 objects, as is the sum of the live blocks, and each is rounded by a draw of its own. */
static void allocated_objects_never_fall(void **state G_GNUC_UNUSED)
{
    for (ledger.header.id = 0; ledger.header.id < 40; ledger.header.id++) {
        g_autoptr(hs_process) process = hs_process_open(store_ledger(&ledger, sizeof ledger), symbols, NULL);
        g_autoptr(hs_ledger_copy) copy = hs_ledger_read(process->descriptor, HS_NOW, NULL);
        for (guint i = HS_MAX_HEAPS; i < copy->stacks->len; i++)
            g_array_index(copy->stacks, struct hs_stack_copy, i).record.allocated_objects = 205 * HS_OBJECT_SCALE / 2;
        g_autoptr(hs_profile) held = hs_process_profile(process, copy, HS_NOW, HS_VIEW_HEAPS, HS_REASON_PERIODIC, NULL);
        g_array_set_size(copy->samples, 0);
        g_autoptr(hs_profile) freed = hs_process_profile(process, copy, HS_NOW, HS_VIEW_HEAPS, HS_REASON_FINAL, NULL);
        assert_in_range(sum(held, HS_ALLOC_OBJECTS), sum(held, HS_INUSE_OBJECTS), 103);
        assert_int_equal(sum(freed, HS_ALLOC_OBJECTS), sum(held, HS_ALLOC_OBJECTS));
    }
}

static void a_stack_that_was_reused_or_loops_takes_no_samples(void **state G_GNUC_UNUSED)
{
    ledger.samples[2].stack_check++;
    assert_int_equal(total_at(HS_NOW, HS_VIEW_HEAPS, HS_INUSE_SPACE), 1000);
    ledger.cells[FORGED_LINK].link.next = FORGED_LINK;
    ledger.cells[FORGED_STACK].stack.depth = HS_MAX_DEPTH;
    ledger.samples[4].stack = UINT32_MAX;
    assert_int_equal(total_at(HS_NOW, HS_VIEW_HEAPS, HS_INUSE_SPACE), 0);
    assert_int_equal(total_at(HS_NOW, HS_VIEW_MAPPINGS, HS_INUSE_SPACE), 0);
}

static void losses_and_notes_are_told(void **state G_GNUC_UNUSED)
{
    ledger.samples[2] = (struct hs_ledger_sample){.serial = 2, .size = 800, .weight = 2000, .stack = HS_HEAP_MALLOC};
    ledger.header.notes[3] = FORGED_PROGRAM;
    ledger.header.lost_samples = 2;
    g_autoptr(hs_profile) profile = profile_of(HS_NOW, HS_VIEW_HEAPS, NULL);
    assert_string_equal(frame_name(profile, 0), "[other stacks]");
    assert_string_equal(hs_profile_fact(profile, "note"), "/absent/server");
    assert_int_equal(hs_profile_fact_number(profile, "lost_samples", 0), 2);
}

static void expect_refusal(size_t size, const char *cause)
{
    int file = store_ledger(&ledger, size);
    g_autoptr(GError) error = NULL;
    assert_null(hs_ledger_read(file, HS_NOW, &error));
    assert_non_null(strstr(error->message, cause));
    close(file);
}

static void damage_is_refused_with_its_cause(void **state G_GNUC_UNUSED)
{
    for (size_t size = 0; size < offsetof(struct forged_ledger, samples) + sizeof ledger.samples; size += 97)
        expect_refusal(size, "cut short");
    ledger.header.regions[HS_REGION_CELLS].used = ledger.header.regions[HS_REGION_CELLS].capacity = UINT64_MAX;
    expect_refusal(sizeof ledger, "out of bounds");
    ledger.header.version = 2;
    expect_refusal(sizeof ledger, "version 2");
}

static void a_name_cannot_lead_out_of_the_output_folder(void **state G_GNUC_UNUSED)
{
    static const char *const names[][2] = {{"../../etc/..", "process."}, {"/", "process."}, {"x/-a b.\n", "a_b__."}};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_strlcpy(ledger.text + FORGED_PROGRAM, names[i][0], 15);
        g_autoptr(hs_process) process = hs_process_open(store_ledger(&ledger, sizeof ledger), NULL, NULL);
        g_autofree char *expected = g_strconcat(names[i][1], "20270115T080000Z.42.0000000000000abc", NULL);
        assert_string_equal(process->folder_name, expected);
    }
}

static void remember_path(void *paths, const struct hs_recording *recording G_GNUC_UNUSED, const char *path)
{
    g_ptr_array_add(paths, g_strdup(path));
}

static void record_dead(const char *out, GPtrArray *paths)
{
    g_autoptr(hs_process) process = hs_process_open(store_ledger(&ledger, sizeof ledger), symbols, NULL);
    struct hs_recording recording = {.process = process,
                                     .output = hs_output_new(out, 1 << 20),
                                     .listener = remember_path,
                                     .context = paths,
                                     .every = HS_SECOND};
    assert_true(hs_recording_look(&recording, false));
    hs_output_free(recording.output);
}

static void a_death_leaves_both_views_once(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *name;
        int64_t live_bytes;
    } expected[] = {{"abc/mmap/00000001.peak.pb.gz", 8192},
                    {"abc/00000001.peak.pb.gz", 52000},
                    {"abc/mmap/00000002.final.pb.gz", 8192},
                    {"abc/00000002.final.pb.gz", 3000}};
    g_autofree char *out = g_dir_make_tmp(NULL, NULL);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    record_dead(out, paths);
    /* As after a collector that was killed before it could remove the ledger. */
    record_dead(out, paths);
    assert_int_equal(paths->len, G_N_ELEMENTS(expected));
    for (guint i = 0; i < paths->len; i++) {
        assert_true(g_str_has_suffix(paths->pdata[i], expected[i].name));
        g_autoptr(hs_profile) profile = hs_load_file(paths->pdata[i], NULL);
        assert_int_equal(sum(profile, HS_INUSE_SPACE), expected[i].live_bytes);
        unlink(paths->pdata[i]);
        g_autofree char *folder = g_path_get_dirname(paths->pdata[i]);
        rmdir(folder);
    }
    assert_int_equal(rmdir(out), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(moments_and_views_have_their_own_samples, forge),
        cmocka_unit_test_setup(frames_of_each_kind_are_named, forge),
        cmocka_unit_test_setup(objects_are_rounded_without_bias_and_alike_in_every_profile, forge),
        cmocka_unit_test_setup(allocated_objects_never_fall, forge),
        cmocka_unit_test_setup(a_stack_that_was_reused_or_loops_takes_no_samples, forge),
        cmocka_unit_test_setup(losses_and_notes_are_told, forge),
        cmocka_unit_test_setup(damage_is_refused_with_its_cause, forge),
        cmocka_unit_test_setup(a_name_cannot_lead_out_of_the_output_folder, forge),
        cmocka_unit_test_setup(a_death_leaves_both_views_once, forge),
    };
    symbols = hs_symbols_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    hs_symbols_free(symbols);
    return failures;
}
