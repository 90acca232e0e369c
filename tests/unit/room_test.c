/* The check for room, on mock files of /proc and /sys: a test cannot count on making a cgroup. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/proc/room.h"

static void put(const char *root, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(root, name, NULL), *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    assert_true(g_file_set_contents(path, text, -1, NULL));
}

static int make_root(void **root)
{
    *root = g_dir_make_tmp("room-XXXXXX", NULL);
    put(*root, "proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:    1000 kB\n");
    put(*root, "proc/self/mountinfo",
        "30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
        "31 20 0:27 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
    return 0;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int kind,
                        G_GNUC_UNUSED struct FTW *place)
{
    return remove(path);
}

static int remove_root(void **root)
{
    g_autofree char *path = *root;
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void assert_room(const char *root, uint64_t bytes, const char *reason)
{
    g_autoptr(GError) error = NULL;
    assert_true(hs_check_room(root, bytes, NULL));
    assert_false(hs_check_room(root, bytes + 1, &error));
    assert_non_null(strstr(error->message, reason));
}

static void free_memory_is_the_limit_without_a_cgroup(void **root)
{
    assert_room(*root, 1024000, "is free");
}

static void the_tightest_ancestor_counts_less_its_caches(void **root)
{
    put(*root, "proc/self/cgroup", "0::/pod/box\n");
    put(*root, "sys/fs/cgroup/pod/box/memory.max", "max\n");
    put(*root, "sys/fs/cgroup/pod/box/memory.current", "1000\n");
    put(*root, "sys/fs/cgroup/pod/memory.max", "9000\n");
    put(*root, "sys/fs/cgroup/pod/memory.current", "8000\n");
    put(*root, "sys/fs/cgroup/pod/memory.stat", "active_file 70\ninactive_file 500\nslab_reclaimable 3\n");
    assert_room(*root, 1573, "cgroup");
    put(*root, "sys/fs/cgroup/pod/box/memory.high", "1400\n");
    assert_room(*root, 400, "cgroup");
}

static void a_container_of_version_1_has_its_group_at_the_mount(void **root)
{
    put(*root, "proc/self/cgroup", "5:pids:/other\n4:memory:/docker/abc\n0::/\n");
    put(*root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    put(*root, "sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n");
    put(*root, "sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
    assert_room(*root, 1200, "cgroup");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(free_memory_is_the_limit_without_a_cgroup, make_root, remove_root),
        cmocka_unit_test_setup_teardown(the_tightest_ancestor_counts_less_its_caches, make_root, remove_root),
        cmocka_unit_test_setup_teardown(a_container_of_version_1_has_its_group_at_the_mount, make_root, remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
