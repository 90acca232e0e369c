#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "exporter/collector/systemd.h"

static void a_unit_is_the_first_cgroup_below_the_slices(void **state G_GNUC_UNUSED)
{
    assert_true(hs_cgroups_show_unit("0::/system.slice/shop.service\n", "shop"));
    assert_true(hs_cgroups_show_unit("0::/system.slice/shop.service/workers\n", "shop"));
    assert_true(hs_cgroups_show_unit("0::/system.slice/system-db.slice/db@15\\x2dmain.service\n", "db@15\\x2dmain"));
    assert_true(hs_cgroups_show_unit("0::/system.slice/_cpu.service\n", "cpu"));
    assert_true(hs_cgroups_show_unit("4:memory:/system.slice\n1:name=systemd:/system.slice/shop.service\n", "shop"));
    assert_false(hs_cgroups_show_unit("0::/system.slice/workshop.service\n", "shop"));
    assert_false(hs_cgroups_show_unit("0::/user.slice/user-9.slice/user@9.service/app.slice/shop.service\n", "shop"));
    assert_false(hs_cgroups_show_unit("0::/system.slice/other.service/shop.service\n", "shop"));
    assert_false(hs_cgroups_show_unit("0::/\n", "shop"));
    assert_false(hs_cgroups_show_unit("", "shop"));
}

static void a_name_is_no_path_and_no_pattern(void **state G_GNUC_UNUSED)
{
    assert_true(hs_is_unit_name("db@15\\x2dmain.old"));
    g_autofree char *too_long = g_strnfill(248, 'a');
    const char *bad[] = {"", ".", "..", "a/b", "shop*", "two words", too_long};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(hs_is_unit_name(bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_unit_is_the_first_cgroup_below_the_slices),
        cmocka_unit_test(a_name_is_no_path_and_no_pattern),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
