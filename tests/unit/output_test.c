/* Thinning of long histories, and the files of a version 2 cgroup, both on made-up folders. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/folder.h"
#include "exporter/proc/cgroup.h"
#include "exporter/store/shelf.h"
#include "exporter/store/thinning.h"

#define DAEMON "daemon.20260101T000000Z.1.0000000000000001"

enum { BLOCK = 4096 };

static char *root;
static int out;

static int make_root(void **state G_GNUC_UNUSED)
{
    root = g_dir_make_tmp(NULL, NULL);
    out = hs_folder_open(root, 0, NULL);
    return out < 0;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED, int type G_GNUC_UNUSED,
                        struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

static int remove_root(void **state G_GNUC_UNUSED)
{
    close(out);
    int result = nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(root);
    return result;
}

static void store(const char *folder, uint32_t sequence, enum hs_reason reason, time_t minute)
{
    static const char content[BLOCK] = {1};
    g_auto(hs_descriptor) shelf = hs_shelf_open(out, folder, HS_VIEW_HEAPS, true);
    g_autoptr(GBytes) bytes = g_bytes_new_static(content, sizeof content);
    struct hs_short_text name = hs_profile_file_name(sequence, reason);
    assert_true(hs_shelf_store(shelf, name.text, bytes));
    utimensat(shelf, name.text, (struct timespec[]){{60 * minute, 0}, {60 * minute, 0}}, 0);
}

static GArray *list(const char *folder)
{
    g_auto(hs_descriptor) shelf = hs_shelf_open(out, folder, HS_VIEW_HEAPS, false);
    return hs_shelf_list(shelf);
}

static void a_long_history_keeps_its_ends_its_events_and_no_wide_gap(void **state G_GNUC_UNUSED)
{
    for (uint32_t minute = 1; minute <= 2000; minute++) {
        assert_true(hs_thin(out, DAEMON, 50 * BLOCK, 45 * BLOCK) <= 50 * BLOCK);
        store(DAEMON, minute,
              minute == 77   ? HS_REASON_PEAK
              : minute == 99 ? HS_REASON_FAILURE
                             : HS_REASON_PERIODIC,
              minute);
    }
    g_autoptr(GArray) shelf = list(DAEMON);
    const struct hs_stored_profile *kept = (const struct hs_stored_profile *)shelf->data;
    assert_in_range(shelf->len, 44, 51);
    assert_int_equal(kept[0].sequence, 1);
    assert_int_equal(kept[shelf->len - 1].sequence, 2000);
    unsigned events = 0;
    for (guint i = 1; i < shelf->len; i++) {
        assert_in_range(kept[i].sequence - kept[i - 1].sequence, 1, 200);
        events += kept[i].reason != HS_REASON_PERIODIC;
    }
    assert_int_equal(events, 2);
}

static void ended_workers_go_oldest_first_and_leave_the_daemon_a_history(void **state G_GNUC_UNUSED)
{
    char worker[64];
    for (uint32_t minute = 1; minute <= 300; minute++) {
        snprintf(worker, sizeof worker, "worker.20260101T000000Z.%u.0000000000000002", minute);
        store(DAEMON, minute, HS_REASON_PERIODIC, minute);
        store(worker, 1, HS_REASON_FINAL, minute);
        assert_true(hs_thin(out, worker, 100 * BLOCK, 90 * BLOCK) <= 100 * BLOCK);
    }
    g_autoptr(GArray) history = list(DAEMON);
    assert_in_range(history->len, 15, 100);
    assert_int_equal(g_array_index(history, struct hs_stored_profile, 0).sequence, 1);
    assert_int_equal(faccessat(out, "worker.20260101T000000Z.290.0000000000000002", F_OK, 0), 0);
    assert_int_equal(faccessat(out, "worker.20260101T000000Z.100.0000000000000002", F_OK, 0), -1);
}

static void put(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(root, name, NULL), *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void the_lowest_limit_among_a_cgroups_ancestors_counts(void **state G_GNUC_UNUSED)
{
    put("memory.max", "9000\n");
    put("pod/memory.max", "5000\n");
    put("pod/memory.current", "4000\n");
    put("pod/memory.stat", "anon 3000\ninactive_file 600\nactive_file 100\n");
    put("pod/app/memory.max", "max\n");
    put("pod/app/memory.current", "1000\n");
    put("pod/app/memory.events", "low 0\nhigh 0\nmax 7\noom 3\noom_kill 2\noom_group_kill 0\n");
    g_autofree char *folder = g_build_filename(root, "pod/app", NULL);
    struct hs_cgroup cgroup = {folder, strlen(root), true};
    struct hs_memory_usage usage = {0};
    hs_cgroup_read_usage(&cgroup, &usage);
    assert_int_equal(usage.memory_limit, 5000);
    assert_int_equal(usage.memory_used, 3300);
    assert_int_equal(hs_cgroup_oom_kills(&cgroup), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_long_history_keeps_its_ends_its_events_and_no_wide_gap, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(ended_workers_go_oldest_first_and_leave_the_daemon_a_history, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(the_lowest_limit_among_a_cgroups_ancestors_counts, make_root, remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
