#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "profiler/ledger/settings.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct spelling {
    const char *text;
    uint64_t value;
};

static void expect_values(bool (*parse)(const char *, uint64_t *), const struct spelling *spellings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        assert_true(parse(spellings[i].text, &value));
        assert_int_equal(value, spellings[i].value);
    }
}

static void sizes_and_times_are_read_as_typed(void **unused)
{
    (void)unused;
    static const struct spelling sizes[] = {{"524288", 524288}, {"512k", 524288},  {"512 KiB", 524288},
                                            {"512KB", 524288},  {"1.5M", 1572864}, {" .5 g\r\n", 1 << 29},
                                            {"1 byte", 1}};
    static const struct spelling times[] = {{"500ms", HS_SECOND / 2},
                                            {"30", 30 * HS_SECOND},
                                            {"2m", 120 * HS_SECOND},
                                            {"1H", 3600 * HS_SECOND},
                                            {"0.1 s", HS_SECOND / 10}};
    expect_values(hs_parse_size, sizes, COUNT(sizes));
    expect_values(hs_parse_time, times, COUNT(times));
}

static void other_text_is_refused(void **unused)
{
    (void)unused;
    static const char *const texts[] = {"",    "k",    "-1",      "1,5M",        "1.2.3",
                                        "12x", "0x10", "1 000 k", "9999999999T", "99999999999999999999"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        uint64_t value;
        assert_false(hs_parse_size(texts[i], &value));
        assert_false(hs_parse_time(texts[i], &value));
    }
}

static int complaints;

static const char *read_variable(const char *name)
{
    return getenv(name);
}

static void complain(const char *variable, const char *value, const char *expected)
{
    (void)variable, (void)value, (void)expected;
    complaints++;
}

static struct hs_settings settings_with(const char *variable, const char *value)
{
    struct hs_settings settings;
    setenv(variable, value, 1);
    hs_settings_read(&settings, read_variable, complain);
    return settings;
}

static void a_chosen_interval_turns_the_budget_off(void **unused)
{
    (void)unused;
    clearenv();
    assert_int_equal(settings_with("HEAPSIP_EVERY", "99ms").every, 60 * HS_SECOND);
    assert_int_equal(complaints, 1);
    assert_int_equal(settings_with("HEAPSIP_EVERY", "").budget, 10000);
    assert_int_equal(settings_with("HEAPSIP_SAMPLE_BYTES", "4k").budget, 0);
    assert_int_equal(settings_with("HEAPSIP_BUDGET", "0.5%").budget, 5000);
    assert_int_equal(complaints, 1);
}

static void paths_have_one_spelling(void **unused)
{
    (void)unused;
    char path[16];
    assert_true(hs_absolute_path(path, sizeof path, "/srv/app", "./a//../out/"));
    assert_string_equal(path, "/srv/app/out");
    assert_true(hs_absolute_path(path, sizeof path, "/srv/app", "/../.."));
    assert_string_equal(path, "/");
    assert_false(hs_absolute_path(path, sizeof path, "/srv/app", "profiles"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_times_are_read_as_typed), cmocka_unit_test(other_text_is_refused),
        cmocka_unit_test(a_chosen_interval_turns_the_budget_off), cmocka_unit_test(paths_have_one_spelling)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
