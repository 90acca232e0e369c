#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "exporter/analysis/site/frames.h"

/* `NAME|FILE`, with ` < ` before each function that it is inlined into, then ` @ MODULE` for native code. */
static uint32_t add_location(struct hs_profile *profile, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, " @ ", 2);
    g_auto(GStrv) frames = g_strsplit(parts[0], " < ", -1);
    struct hs_line lines[4];
    struct hs_location location = {.mapping = HS_NONE, .line_count = g_strv_length(frames), .lines = lines};
    for (uint32_t i = 0; i < location.line_count; i++) {
        g_auto(GStrv) fields = g_strsplit(frames[i], "|", 3);
        struct hs_function function = {fields[0], fields[1] ? fields[2] : NULL, fields[1], 0};
        lines[i] = (struct hs_line){hs_profile_add_function(profile, function), 10 + i};
    }
    if (parts[1])
        location.mapping = hs_profile_add_mapping(profile, (struct hs_mapping){.path = parts[1]});
    return hs_profile_add_location(profile, location);
}

/* Stacks are locations, innermost first, between ` ; `. Checks the site of the first. */
static void check_site_among(const char *expected, const char *const *stacks)
{
    g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
    for (; *stacks; stacks++) {
        g_auto(GStrv) texts = g_strsplit(*stacks, " ; ", -1);
        uint32_t stack[8], depth = 0;
        for (; texts[depth]; depth++)
            stack[depth] = add_location(profile, texts[depth]);
        hs_profile_add_sample(profile, hs_profile_add_stack(profile, stack, depth), depth);
    }
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    struct hs_site site = hs_frames_site(frames, profile->samples[0].stack, profile->samples[0].depth);
    assert_string_equal(profile->functions[site.function].name, expected);
    assert_int_equal(site.line, 10 + site.inlined);
    assert_int_equal(hs_frames_site(frames, NULL, 0).function, HS_NONE);
}
#define check_site(expected, ...) check_site_among(expected, (const char *const[]){__VA_ARGS__, NULL})

static void check_kind(enum hs_code_kind expected, const char *const *locations)
{
    for (; *locations; locations++) {
        g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
        add_location(profile, *locations);
        g_autoptr(hs_frames) frames = hs_frames_new(profile);
        if (hs_frames_kind(frames, 0, 0) != expected)
            fail_msg("%s counts as %s", *locations, hs_code_kind_name(hs_frames_kind(frames, 0, 0)));
    }
}
#define check_kinds(expected, ...) check_kind(expected, (const char *const[]){__VA_ARGS__, NULL})

static void knows_allocators(void **state G_GNUC_UNUSED)
{
    check_kinds(HS_CODE_ALLOCATOR, "operator new[]", "Node::operator new", "operator new(unsigned long)", "xmalloc",
                "xstrdup", "ztrymalloc_usable", "zcalloc", "g_malloc0_n", "safe_realloc", "__rust_alloc_zeroed",
                "__rustc::__rdl_alloc", "GC_malloc_atomic", "Arena<app::Item>::allocate", "Session::new|/src/app.cr",
                "<app::Counting as core::alloc::global::GlobalAlloc>::alloc|/src/main.rs",
                "libjemalloc.so.2+0x10 @ /usr/lib/libjemalloc.so.2");
}

static void knows_runtimes(void **state G_GNUC_UNUSED)
{
    check_kinds(HS_CODE_RUNTIME, "fopen @ /usr/lib/libc.so.6", "libc.so.6+0x2724a", "_start @ /opt/app",
                "[stack broken]", "std::vector<int>::push_back @ /opt/app",
                "_M_insert|/usr/include/c++/12/bits/stl_list.h @ /opt/app", "alloc::raw_vec::finish_grow",
                "<T as alloc::string::ToString>::to_string", "<alloc::string::String as core::clone::Clone>::clone",
                "grow|/rustc/5980/library/alloc/src/vec/mod.rs", "upsert|/usr/lib/crystal/lib/hash.cr",
                "upsert|/opt/x/share/crystal/src/hash.cr", "Array(T)#push||*Array(Int32)@Array(T)#push<Int32>:Nil",
                "loads|/usr/lib/python3.11/json/__init__.py", "_load|<frozen importlib._bootstrap>",
                "Set#add|/usr/lib/ruby/3.1.0/set.rb", "lists:map/2", "global::call_bif_shared", "'Elixir.Enum':map/2",
                "rb_ary_push @ /usr/lib/libruby-3.1.so.3.1", "python3.11+0x10 @ /usr/bin/python3.11",
                "erts_bs_append @ /usr/lib/erlang/erts-13/bin/beam.smp", "runtime.main",
                "bytes.growSlice|/usr/lib/go-1.19/src/bytes/buffer.go");
}

static void knows_libraries(void **state G_GNUC_UNUSED)
{
    check_kinds(HS_CODE_LIBRARY, "SSL_new @ /usr/lib/libssl.so.3", "crypt @ /usr/lib/libcrypt.so.1",
                "get|/usr/lib/python3/dist-packages/requests/api.py", "get|/venv/lib/python3.11/site-packages/a.py",
                "call|/opt/lib/ruby/gems/3.1.0/gems/rack-2/lib/rack.rb", "get|/app/lib/kemal/src/kemal.cr",
                "serde::de::next|/home/a/.cargo/registry/src/index/serde-1/src/de.rs", "0x7f001234");
}

static void leaves_the_users_code_alone(void **state G_GNUC_UNUSED)
{
    check_kinds(HS_CODE_USER, "grow_by_realloc", "leak_malloc", "allocate_session", "allocate", "clone|/src/tree.c",
                "core::Engine::run|/src/engine.cc", "core::Engine::run||_ZN4core6Engine3runEv",
                "<app::Row as core::clone::Clone>::clone|/src/main.rs", "app::Cache::new|/src/main.rs",
                "daemon+0x1234 @ /usr/bin/daemon", "run @ /usr/lib/postgresql/15/bin/postgres",
                "run @ /usr/bin/python_server", "hook @ /opt/app/libplugin.so", "xmalloc|/src/pool.py",
                "keep|/home/a/crystal/src/app.cr", "binary_hold:keep_header/1", "main.keep|/root/go/src/app/main.go");
}

static void finds_the_innermost_frame_of_the_user(void **state G_GNUC_UNUSED)
{
    check_site("keep", "operator new ; std::vector<int>::push_back < keep < main @ /opt/app");
    check_site("connect", "CRYPTO_malloc ; SSL_new @ /usr/lib/libssl.so.3 ; connect @ /opt/app ; main @ /opt/app");
    check_site("record", "ruby_xmalloc2 ; String#* ; record|/app/log.rb ; Integer#times ; <main>|/app/log.rb");
    check_site("hold", "hold @ /app/ext.so ; Ext.hold ; <main>|/app/log.rb");
}

static void falls_back_to_a_library_then_a_runtime(void **state G_GNUC_UNUSED)
{
    check_site("SSL_new",
               "fopen @ /usr/lib/libc.so.6 ; SSL_new @ /usr/lib/libssl.so.3 ; start_thread ; [stack broken]");
    check_site("PyList_New", "PyMem_Malloc ; PyList_New @ /usr/bin/python3.11 ; _start @ /usr/bin/python3.11");
    check_site("serve", "serve|/venv/lib/python3.11/site-packages/app/web.py ; <module>|/venv/bin/app");
    check_site("<module>", "PyList_New @ /usr/bin/python3.11 ; <module>|/usr/local/bin/script");
    check_site("xmalloc", "xmalloc");
}

static void takes_a_helper_inlined_into_several_callers_for_a_wrapper(void **state G_GNUC_UNUSED)
{
    check_site("log_request", "new_block < log_request ; main", "new_block < warm_cache ; main");
    check_site("log_request", "log_request < main", "warm_cache < main", "log_request < main");
    check_site("log_request", "new_block < log_request < main", "new_block < warm_cache < main");
    check_site("make_buffer", "make_buffer ; upload", "make_buffer ; download");
    check_site("keep", "std::vector<int>::push_back < keep < upload", "std::vector<int>::push_back < keep < download");
}

static void takes_a_shared_function_with_an_allocators_name_for_a_wrapper(void **state G_GNUC_UNUSED)
{
    check_site("upload", "block_alloc ; pool_alloc ; upload", "block_alloc ; pool_alloc ; download");
    check_site("allocate_session", "allocate_session ; main", "other ; main");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knows_allocators),
        cmocka_unit_test(knows_runtimes),
        cmocka_unit_test(knows_libraries),
        cmocka_unit_test(leaves_the_users_code_alone),
        cmocka_unit_test(finds_the_innermost_frame_of_the_user),
        cmocka_unit_test(falls_back_to_a_library_then_a_runtime),
        cmocka_unit_test(takes_a_helper_inlined_into_several_callers_for_a_wrapper),
        cmocka_unit_test(takes_a_shared_function_with_an_allocators_name_for_a_wrapper),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
