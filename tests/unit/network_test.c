/* The service over a made-up collector, so that its threads run under the sanitizers and its races can be staged. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "exporter/formats/load.h"
#include "exporter/formats/save.h"
#include "exporter/http/fetch.h"
#include "exporter/http/socket.h"
#include "exporter/serve/network.h"

enum { PROCESS_COUNT = 2, MOST_BYTES = 1 << 20 };

struct world {
    struct hs_network *service;
    char *url, *folder, *final;
    gint allocated[PROCESS_COUNT]; /* 0 once the process is not listed; a tenth of it is in use */
};

static gint evicted; /* bytes that the ledger has moved from the one stack to [other stacks] */

static struct hs_profile *profile_of(uint64_t id, int64_t allocated)
{
    struct hs_profile *profile = hs_profile_new_heap(1);
    uint32_t location = hs_profile_named_location(profile, "shared_by_forks", NULL, 0);
    struct hs_sample *row = hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1);
    row->heap = hs_profile_string(profile, "a \"heap\"\n");
    row->values[HS_ALLOC_SPACE] = allocated - g_atomic_int_get(&evicted);
    row->values[HS_INUSE_SPACE] = allocated / 10;
    const char *heap = row->heap;
    location = hs_profile_named_location(profile, "[other stacks]", NULL, 0);
    row = hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1);
    row->heap = heap;
    row->values[HS_ALLOC_SPACE] = g_atomic_int_get(&evicted);
    profile->time = g_get_real_time() * 1000;
    hs_profile_add_fact(profile, "process", "%016x", (unsigned)id);
    return profile;
}

/* Both have the process id 1, as in two containers. */
static void list(void *context, GArray *processes)
{
    struct world *world = context;
    for (size_t i = 0; i < PROCESS_COUNT; i++) {
        if (!g_atomic_int_get(&world->allocated[i]))
            continue;
        struct hs_live_process process = {i + 1, 1, g_strdup("api"), g_strdup("api"), g_strdup("api"), 0, 1};
        g_array_append_val(processes, process);
    }
}

static struct hs_profile *snapshot(void *context, uint64_t id, bool mappings, GError **error G_GNUC_UNUSED)
{
    return mappings ? NULL : profile_of(id, g_atomic_int_get(&((struct world *)context)->allocated[id - 1]));
}

static unsigned free_port(void)
{
    int descriptor = hs_socket_listen("127.0.0.1", 0, 0, NULL);
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    assert_int_equal(getsockname(descriptor, (struct sockaddr *)&address, &size), 0);
    close(descriptor);
    return ntohs(address.sin_port);
}

/* It pushes to itself, which refuses every profile. */
static int start(void **state)
{
    struct world *world = *state = g_new(struct world, 1);
    *world = (struct world){.url = g_strdup_printf("http://127.0.0.1:%u", free_port()),
                            .folder = g_dir_make_tmp(NULL, NULL),
                            .allocated = {1000, 200}};
    world->final = g_build_filename(world->folder, "00000001.final.pb.gz", NULL);
    g_setenv("HEAPSIP_LISTEN", world->url, true);
    g_setenv("HEAPSIP_PYROSCOPE", world->url, true);
    g_setenv("HEAPSIP_PARCA", world->url, true);
    world->service = hs_network_open(false, NULL);
    return !world->service ||
           !hs_network_start(world->service, &(struct hs_network_source){world, list, snapshot, world->folder}, NULL);
}

static int stop(void **state)
{
    struct world *world = *state;
    hs_network_close(world->service);
    g_remove(world->final);
    g_rmdir(world->folder);
    g_free(world->final);
    g_free(world->folder);
    g_free(world->url);
    g_free(world);
    return 0;
}

static GBytes *get(const struct world *world, const char *path)
{
    g_autofree char *url = g_strconcat(world->url, path, NULL);
    GBytes *body = hs_fetch(url, MOST_BYTES, NULL);
    assert_non_null(body);
    return body;
}

static void expect_totals(const struct world *world, const char *path, int64_t allocated, int64_t in_use)
{
    g_autoptr(GBytes) body = get(world, path);
    g_autoptr(hs_profile) profile = hs_load_bytes(path, g_bytes_get_data(body, NULL), g_bytes_get_size(body), NULL);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        allocated -= profile->samples[i].values[HS_ALLOC_SPACE];
        in_use -= profile->samples[i].values[HS_INUSE_SPACE];
    }
    assert_int_equal(allocated, 0);
    assert_int_equal(in_use, 0);
}

static bool page_has(const struct world *world, const char *path, const char *text)
{
    g_autoptr(GBytes) body = get(world, path);
    return memmem(g_bytes_get_data(body, NULL), g_bytes_get_size(body), text, strlen(text));
}

static void write_final(struct world *world, uint64_t id, int64_t allocated)
{
    g_autoptr(hs_profile) profile = profile_of(id, allocated);
    assert_true(hs_save_profile(profile, HS_INUSE_SPACE, world->final, NULL));
    hs_network_profile_written(world->service, world->final);
}

static void counts_a_process_once_if_it_goes_before_its_final_profile(void **state)
{
    struct world *world = *state;
    expect_totals(world, "/debug/pprof/allocs", 1200, 120);
    g_atomic_int_set(&world->allocated[1], 0);
    expect_totals(world, "/debug/pprof/allocs", 1200, 100);
    write_final(world, 2, 250);
    expect_totals(world, "/debug/pprof/allocs", 1250, 100);
    expect_totals(world, "/debug/pprof/allocs?seconds=1", 0, 0);
}

static void counts_a_process_once_if_it_is_listed_after_its_final_profile(void **state)
{
    struct world *world = *state;
    expect_totals(world, "/debug/pprof/allocs", 1200, 120);
    write_final(world, 2, 250);
    expect_totals(world, "/debug/pprof/allocs", 1250, 100);
    expect_totals(world, "/debug/pprof/allocs", 1250, 100);
}

static void keeps_what_an_evicted_stack_had_allocated(void **state)
{
    struct world *world = *state;
    expect_totals(world, "/debug/pprof/allocs?process=1", 1000, 100);
    g_atomic_int_set(&evicted, 1000);
    g_atomic_int_set(&world->allocated[0], 1030);
    assert_true(page_has(world, "/debug/pprof/allocs?process=1&debug=1", "\n1: 103 [1: 1000] @"));
    g_atomic_int_set(&world->allocated[0], 1050);
    assert_true(page_has(world, "/debug/pprof/allocs?process=1&debug=1", "\n1: 105 [1: 1020] @"));
    expect_totals(world, "/debug/pprof/allocs?process=1", 1050, 105);
    g_atomic_int_set(&evicted, 0);
}

static void serves_an_empty_sum_without_processes(void **state)
{
    struct world *world = *state;
    for (size_t i = 0; i < PROCESS_COUNT; i++)
        g_atomic_int_set(&world->allocated[i], 0);
    expect_totals(world, "/debug/pprof/heap", 0, 0);
    assert_true(page_has(world, "/debug/pprof/heap?debug=1", "heap profile: 0: 0 [0: 0]"));
    assert_true(page_has(world, "/debug/pprof/", "No process"));
}

static void tells_processes_with_one_pid_apart_and_repeats_no_series(void **state)
{
    struct world *world = *state;
    expect_totals(world, "/debug/pprof/heap?process=0000000000000002", 200, 20);
    assert_true(
        page_has(world, "/metrics", "\nheapsip_live_bytes{program=\"api\",pid=\"1\",heap=\"a__heap__\"} 120\n"));
}

static void bounds_the_queue_and_counts_what_fails(void **state)
{
    struct world *world = *state;
    write_final(world, 3, 250);
    for (int i = 0; i < 3000; i++)
        hs_network_profile_written(world->service, world->final);
    hs_network_write_failed(world->service);
    assert_true(page_has(world, "/metrics", "\nheapsip_failed_writes_total 1\n"));
    g_autoptr(GBytes) body = get(world, "/metrics");
    g_autofree char *page = g_strndup(g_bytes_get_data(body, NULL), g_bytes_get_size(body));
    assert_true(g_regex_match_simple("queued_pushes.server=\"parca\". 10[0-2].\n", page, 0, 0));
    assert_true(g_regex_match_simple("dropped_pushes_total.server=\"parca\". 19..\n", page, 0, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(counts_a_process_once_if_it_goes_before_its_final_profile, start, stop),
        cmocka_unit_test_setup_teardown(counts_a_process_once_if_it_is_listed_after_its_final_profile, start, stop),
        cmocka_unit_test_setup_teardown(keeps_what_an_evicted_stack_had_allocated, start, stop),
        cmocka_unit_test_setup_teardown(serves_an_empty_sum_without_processes, start, stop),
        cmocka_unit_test_setup_teardown(tells_processes_with_one_pid_apart_and_repeats_no_series, start, stop),
        cmocka_unit_test_setup_teardown(bounds_the_queue_and_counts_what_fails, start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
