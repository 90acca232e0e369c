#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <string.h>

#include "exporter/formats/folded.h"
#include "exporter/formats/load.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/speedscope.h"

enum { SEEDS = 200 };

static const char *pick(GRand *random)
{
    static const char *const parts[] = {"",   "main",    " ",         "7", "#",      ";",
                                        "\n", "[u8; 4]", "</script>", "é", "\033[m", "\"\\"};
    return parts[g_rand_int_range(random, 0, G_N_ELEMENTS(parts))];
}

static struct hs_profile *random_profile(uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct hs_profile *profile = hs_profile_new_heap(1);
    for (int i = 0; i < 20; i++) {
        struct hs_line lines[3];
        uint32_t count = g_rand_int_range(random, 1, 4);
        for (uint32_t line = 0; line < count; line++) {
            g_autofree char *name = g_strconcat(pick(random), pick(random), pick(random), NULL);
            lines[line] =
                (struct hs_line){hs_profile_add_function(profile, (struct hs_function){.name = *name ? name : "f"}), i};
        }
        hs_profile_add_location(profile, (struct hs_location){i, HS_NONE, count, lines});
    }
    for (int rows = g_rand_int_range(random, 2, 50); rows > 0; rows--) {
        uint32_t stack[6], depth = g_rand_int_range(random, 0, 7);
        for (uint32_t i = 0; i < depth; i++)
            stack[i] = g_rand_int_range(random, 0, 20);
        struct hs_sample *sample = hs_profile_add_sample(profile, hs_profile_add_stack(profile, stack, depth), depth);
        for (int type = 0; type < HS_HEAP_TYPE_COUNT; type++)
            sample->values[type] = g_rand_int_range(random, -1000000, 4000000) * INT64_C(1000000007);
    }
    return profile;
}

static int64_t total(const struct hs_profile *profile, uint32_t type)
{
    int64_t sum = 0;
    for (uint32_t i = 0; i < profile->sample_count; i++)
        sum += profile->samples[i].values[type];
    return sum;
}

static void check_same_stacks(const struct hs_profile *profile, uint32_t type, const struct hs_profile *again,
                              uint32_t type_again)
{
    assert_non_null(again);
    g_autoptr(GBytes) before = hs_folded_write(profile, type);
    g_autoptr(GBytes) after = hs_folded_write(again, type_again);
    assert_string_equal(g_bytes_get_data(after, NULL), g_bytes_get_data(before, NULL));
    assert_int_equal(total(again, type_again), total(profile, type));
}

static struct hs_profile *load_and_free(GBytes *bytes)
{
    struct hs_profile *profile = hs_load_bytes("file", g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    g_bytes_unref(bytes);
    return profile;
}

static void folded_stacks_come_back(void **state G_GNUC_UNUSED)
{
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_autoptr(hs_profile) profile = random_profile(seed);
        g_autoptr(hs_profile) again = load_and_free(hs_folded_write(profile, seed % HS_HEAP_TYPE_COUNT));
        check_same_stacks(profile, seed % HS_HEAP_TYPE_COUNT, again, 0);
    }
}

static void pprof_is_told_from_text_and_comes_back(void **state G_GNUC_UNUSED)
{
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_autoptr(hs_profile) profile = random_profile(seed);
        g_autoptr(hs_profile) again =
            load_and_free((seed % 2 ? hs_pprof_write : hs_pprof_encode)(profile, HS_PPROF_WHOLE));
        for (uint32_t type = 0; type < HS_HEAP_TYPE_COUNT; type++)
            check_same_stacks(profile, type, again, type);
    }
}

static void read_view(const json_t *view, const json_t *frames, struct hs_profile *profile)
{
    g_auto(GStrv) name = g_strsplit(json_string_value(json_object_get(view, "name")), " ", 2);
    const json_t *weights = json_object_get(view, "weights");
    int64_t sum = 0;
    for (size_t row = 0; row < json_array_size(weights); row++) {
        const json_t *indexes = json_array_get(json_object_get(view, "samples"), row);
        uint32_t stack[18], depth = json_array_size(indexes);
        for (uint32_t i = 0; i < depth; i++) {
            const json_t *frame = json_array_get(frames, json_integer_value(json_array_get(indexes, depth - 1 - i)));
            stack[i] = hs_profile_named_location(profile, json_string_value(json_object_get(frame, "name")), NULL, 0);
        }
        int64_t weight = json_integer_value(json_array_get(weights, row));
        assert_true(weight > 0);
        sum += weight;
        hs_profile_add_sample(profile, hs_profile_add_stack(profile, stack, depth), depth)
            ->values[hs_profile_find_type(profile, name[0])] = name[1] ? -weight : weight;
    }
    assert_int_equal(json_integer_value(json_object_get(view, "endValue")), sum);
}

static void speedscope_holds_every_type(void **state G_GNUC_UNUSED)
{
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_autoptr(hs_profile) profile = random_profile(seed);
        g_autoptr(GBytes) text = hs_speedscope_write(profile, HS_INUSE_SPACE);
        json_auto_t *file = json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0, NULL);
        const json_t *views = json_object_get(file, "profiles");
        g_autoptr(hs_profile) again = hs_profile_new_heap(1);
        for (size_t i = 0; i < json_array_size(views); i++)
            read_view(json_array_get(views, i), json_object_get(json_object_get(file, "shared"), "frames"), again);
        for (uint32_t type = 0; type < HS_HEAP_TYPE_COUNT; type++)
            check_same_stacks(profile, type, again, type);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folded_stacks_come_back),
        cmocka_unit_test(pprof_is_told_from_text_and_comes_back),
        cmocka_unit_test(speedscope_holds_every_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
