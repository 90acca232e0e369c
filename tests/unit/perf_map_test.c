#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>
#include <stdio.h>
#include <unistd.h>

#include "exporter/proc/confined.h"
#include "exporter/symbols/perf_map.h"

static char *path;
static struct hs_perf_map *map;

static uint64_t grant = UINT64_MAX;

/* Takes the place of the real one, which asks the cgroup. */
uint64_t hs_confined_grant(void)
{
    return grant;
}

static int begin(void **state G_GNUC_UNUSED)
{
    path = g_strdup_printf("/tmp/perf-%d.map", getpid());
    map = hs_perf_map_new(getpid(), getpid(), getuid());
    return 0;
}

static int end(void **state G_GNUC_UNUSED)
{
    hs_perf_map_free(map);
    unlink(path);
    g_free(path);
    return 0;
}

static void write_map(const char *mode, const char *text)
{
    FILE *file = fopen(path, mode);
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void check_name(uint64_t address, const char *expected)
{
    hs_perf_map_update(map);
    g_autoptr(hs_profile) profile = hs_profile_new();
    uint32_t location = hs_perf_map_add_location(map, profile, address);
    assert_string_equal(profile->functions[profile->locations[location].lines[0].function].name, expected);
}

static void later_lines_win(void **state G_GNUC_UNUSED)
{
    write_map("w", "1000 100 old code\nnonsense\n1040 10 middle\n0x10f0 20 $binary_hold:keep_header/1\r\n");
    check_name(0xfff, "0xfff");
    check_name(0x103f, "old code");
    check_name(0x1040, "middle");
    check_name(0x1050, "old code");
    check_name(0x10f0, "binary_hold:keep_header/1");
    check_name(0x1110, "0x1110");
    write_map("a", "1000 1000 all\n");
    check_name(0x1045, "all");
}

static void waits_for_room(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    for (unsigned i = 1; i <= 50000; i++)
        g_string_append_printf(lines, "%x 10 function_%u\n", i * 16, i);
    write_map("w", lines->str);
    grant = 0;
    check_name(16, "function_1");
    check_name(50000 * 16, "0xc3500");
    grant = UINT64_MAX;
    check_name(50000 * 16, "function_50000");
}

static void waits_for_the_end_of_a_line(void **state G_GNUC_UNUSED)
{
    check_name(0x1000, "0x1000");
    write_map("w", "1000 10 fi");
    check_name(0x1000, "0x1000");
    write_map("a", "rst\n");
    check_name(0x1000, "first");
}

static void passes_over_an_endless_line(void **state G_GNUC_UNUSED)
{
    g_autofree char *filler = g_strnfill(200000, 'x');
    write_map("w", filler);
    write_map("a", "\n1000 10 after\n");
    check_name(0x1000, "after");
}

static void notices_a_file_written_anew(void **state G_GNUC_UNUSED)
{
    write_map("w", "1000 10 stale\n");
    check_name(0x1000, "stale");
    write_map("w", "2000 10 fresh and longer\n");
    check_name(0x1000, "0x1000");
    check_name(0x2000, "fresh and longer");
}

static void keeps_reading_a_deleted_file(void **state G_GNUC_UNUSED)
{
    FILE *file = fopen(path, "w");
    hs_perf_map_update(map);
    unlink(path);
    fputs("1000 10 last\n", file);
    fclose(file);
    check_name(0x1000, "last");
}

static void refuses_a_fifo_and_a_link(void **state G_GNUC_UNUSED)
{
    assert_int_equal(mkfifo(path, 0600), 0);
    check_name(0x1000, "0x1000");
    unlink(path);
    g_autofree char *target = g_strconcat(path, ".target", NULL);
    write_map("w", "1000 10 linked\n");
    assert_int_equal(rename(path, target) | symlink(target, path), 0);
    hs_perf_map_update(map);
    unlink(target);
    check_name(0x1000, "0x1000");
}

static void refuses_another_users_file(void **state G_GNUC_UNUSED)
{
    hs_perf_map_free(map);
    map = hs_perf_map_new(getpid(), getpid(), getuid() + 2);
    write_map("w", "1000 10 planted\n");
    assert_true(getuid() != 0 || chown(path, 1, 1) == 0);
    check_name(0x1000, "0x1000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(later_lines_win, begin, end),
        cmocka_unit_test_setup_teardown(waits_for_room, begin, end),
        cmocka_unit_test_setup_teardown(waits_for_the_end_of_a_line, begin, end),
        cmocka_unit_test_setup_teardown(passes_over_an_endless_line, begin, end),
        cmocka_unit_test_setup_teardown(notices_a_file_written_anew, begin, end),
        cmocka_unit_test_setup_teardown(keeps_reading_a_deleted_file, begin, end),
        cmocka_unit_test_setup_teardown(refuses_a_fifo_and_a_link, begin, end),
        cmocka_unit_test_setup_teardown(refuses_another_users_file, begin, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
