#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/analysis/site/stacks.h"
#include "exporter/profile/filter.h"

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

/* Locations, innermost first, between ` ; `. */
static struct hs_sample *add_row(struct hs_profile *profile, const char *text)
{
    g_auto(GStrv) texts = g_strsplit(text, " ; ", -1);
    uint32_t stack[8], depth = 0;
    for (; texts[depth]; depth++)
        stack[depth] = add_location(profile, texts[depth]);
    return hs_profile_add_sample(profile, hs_profile_add_stack(profile, stack, depth), depth);
}

/* A text that begins with `$ ` is the command line, and one that begins with `! ` is the program's path. */
static struct hs_profile *profile_of(const char *const *stacks)
{
    struct hs_profile *profile = hs_profile_new_heap(1);
    for (; *stacks; stacks++) {
        if (g_str_has_prefix(*stacks, "$ "))
            hs_profile_add_fact(profile, "command", "%s", *stacks + 2);
        else if (g_str_has_prefix(*stacks, "! "))
            hs_profile_add_mapping(profile, (struct hs_mapping){.path = *stacks + 2});
        else
            add_row(profile, *stacks);
    }
    return profile;
}
#define profile_with(...) profile_of((const char *const[]){__VA_ARGS__, NULL})

/* Checks the site of the first row. */
static void check_first_site(const char *expected, const struct hs_profile *profile)
{
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    struct hs_site site = hs_frames_site(frames, profile->samples[0].stack, profile->samples[0].depth);
    assert_string_equal(profile->functions[site.function].name, expected);
    assert_int_equal(site.line, 10 + site.inlined);
    assert_int_equal(hs_frames_site(frames, NULL, 0).function, HS_NONE);

    g_autoptr(hs_stacks) stacks = hs_stacks_new(false);
    g_autofree uint32_t *indexes = hs_stacks_add(stacks, profile);
    assert_string_equal(hs_stacks_at(stacks, indexes[0])->site, expected);
}

#define check_site(expected, ...) \
    do { \
        g_autoptr(hs_profile) made = profile_with(__VA_ARGS__); \
        check_first_site(expected, made); \
    } while (0)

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
    check_kinds(HS_CODE_RUNTIME, "net/http.(*conn).serve|/opt/Cellar/go/1.18/libexec/src/net/http/server.go",
                "main._Cfunc_CString @ /opt/app", "_cgo_51a2_Cfunc__Cmalloc @ /opt/app", "strings.Repeat @ /opt/app",
                "Enum.map/2|lib/enum.ex", "anonymous fn/2 in Task.Supervised.reply/4|lib/task/supervised.ex",
                "supervisor:kernel/1 [process heap]", "erts_beamasm:normal_exit/0-CodeInfoPrologue",
                "listOnTimeout|node:internal/timers", "java.util.zip.Deflater.<init>", "java/util/HashMap.clear",
                "JavaMain @ /usr/lib/jvm/java-17/lib/libjli.so", "handle|socketserver.py");
}

static void knows_libraries(void **state G_GNUC_UNUSED)
{
    check_kinds(HS_CODE_LIBRARY, "SSL_new @ /usr/lib/libssl.so.3", "crypt @ /usr/lib/libcrypt.so.1",
                "get|/usr/lib/python3/dist-packages/requests/api.py", "get|/venv/lib/python3.11/site-packages/a.py",
                "call|/opt/lib/ruby/gems/3.1.0/gems/rack-2/lib/rack.rb", "get|/app/lib/kemal/src/kemal.cr",
                "serde::de::next|/home/a/.cargo/registry/src/index/serde-1/src/de.rs", "0x7f001234");
    check_kinds(HS_CODE_LIBRARY, "zap.New|go.uber.org/zap@v1.13.5/logger.go", "wsgi_app|flask/app.py",
                "next|/app/node_modules/express/lib/router/index.js", "<module>|/venv/bin/app");
}

static void leaves_the_users_code_alone(void **state G_GNUC_UNUSED)
{
    check_kinds(HS_CODE_USER, "grow_by_realloc", "leak_malloc", "allocate_session", "allocate", "clone|/src/tree.c",
                "core::Engine::run|/src/engine.cc", "core::Engine::run||_ZN4core6Engine3runEv",
                "<app::Row as core::clone::Clone>::clone|/src/main.rs", "app::Cache::new|/src/main.rs",
                "daemon+0x1234 @ /usr/bin/daemon", "run @ /usr/lib/postgresql/15/bin/postgres",
                "run @ /usr/bin/python_server", "hook @ /opt/app/libplugin.so", "xmalloc|/src/pool.py",
                "keep|/home/a/crystal/src/app.cr", "binary_hold:keep_header/1", "main.keep|/root/go/src/app/main.go");
    check_kinds(HS_CODE_USER, "<module>|/home/robin/app.py", "Audit.call|/app/audit.rb", "Object#dup_all|/app/a.rb",
                "Shop.main/1|lib/shop.ex", "Enum2.Cart.valid?/1", "anonymous fn/1 in Shop.main/1|lib/shop.ex",
                "Sessions.init/1 [process heap]", "elixir_compiler_1:__FILE__/1|g.exs", "clone|/app/a.js",
                "com.shop.Cart.add", "main.leakC @ /opt/app", "load|shop/views.py", "time+0x10 @ /usr/bin/time");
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
    check_site("erl_eval:do_apply/7", "erts_new_mso_binary @ /opt/beam.smp ; global::call_bif ; erl_eval:do_apply/7");
    check_site("SSL_new", "SSL_new @ /usr/lib/libssl.so.3 ; __libc_start_main ; app+0x10 @ /opt/app");
}

static void inlining_does_not_move_a_site(void **state G_GNUC_UNUSED)
{
    check_site("open_session", "open_session < login ; main", "open_session < resume ; main");
    check_site("open_session", "open_session ; login ; main", "open_session ; resume ; main");
    check_site("log_request", "new_block < log_request ; main", "new_block < warm_cache ; main");
    check_site("log_request", "new_block ; log_request ; main", "new_block ; warm_cache ; main");
    check_site("log_request", "log_request < main", "warm_cache < main", "log_request < main");
    check_site("keep", "std::vector<int>::push_back < keep < upload", "std::vector<int>::push_back < keep < download");
}

static void takes_a_shared_function_with_an_allocators_name_for_a_wrapper(void **state G_GNUC_UNUSED)
{
    check_site("upload", "block_alloc ; pool_alloc ; upload", "block_alloc ; pool_alloc ; download");
    check_site("allocate_session", "allocate_session ; main", "other ; main");
}

#define PACKAGE(path) "|/venv/lib/python3.11/site-packages/" path
#define GEM(path) "|/var/lib/gems/3.1.0/gems/" path
#define IN_FLASK \
    "loads" PACKAGE("flask/json.py") " ; order" PACKAGE("shop/web.py") " ; dispatch" PACKAGE("flask/app.py")

static void finds_an_installed_script(void **state G_GNUC_UNUSED)
{
    check_site("order", IN_FLASK " ; <module>|/venv/bin/gunicorn", "$ gunicorn wsgi:app");
    check_site("order", "parse" PACKAGE("rare.py") " ; order" PACKAGE("shop/web.py") " ; run" PACKAGE("flask/app.py"));
    check_site("order", IN_FLASK " ; <module>|/srv/start.py", "$ python3 /srv/start.py shop.web:app");
    check_site("order", IN_FLASK " ; serve" PACKAGE("rare/server.py"), "$ python3 -m rare shop.web:app");
    check_site("Shop#order",
               "parse" GEM("json-2.6/lib/json.rb") " ; Shop#order" GEM("my-shop-1.0/lib/shop.rb") " ; <main>|-e",
               "$ ruby -e 'require \"my_shop\"'");
    check_site("<module>", "parse" PACKAGE("rare.py") " ; <module>|/srv/app.py", "$ python3 /srv/app.py");
    check_site("view", "loads" PACKAGE("yaml/a.py") " ; view|/srv/app.py", "$ python3 app.py --format yaml");
}

static void finds_a_program_in_its_libraries(void **state G_GNUC_UNUSED)
{
    const char *stack = "step @ /usr/lib/libsqlite3.so.0 ; main @ /opt/tool";
    check_site("step", "! /usr/bin/sqlite3", stack);
    check_site("main", "! /usr/bin/fossil", stack);
    check_site("main", "! /home/a/sqlite-test", stack);
    check_site("parse", "! /usr/sbin/rsyslogd", "parse @ /usr/lib/x86_64-linux-gnu/rsyslog/imtcp.so ; main @ /opt/a");
    check_site("keep", "! /opt/a", "keep|/src/a/core/k.c @ /usr/local/lib/libcore.so ; main|/src/a/main.c @ /opt/a");
    check_site("main", "! /opt/a", "keep|/src/b/k.c @ /usr/local/lib/libcore.so ; main|/src/a/main.c @ /opt/a");
}

static void what_an_allocator_calls_is_part_of_it(void **state G_GNUC_UNUSED)
{
    check_site("copy", "db+0x10 @ /opt/db ; palloc @ /opt/db ; copy @ /opt/db");
    check_site("Session#initialize", "Session#initialize|/a.cr @ /opt/a ; Session::new|/a.cr @ /opt/a ; main @ /opt/a");
}

struct use {
    int64_t size;
    bool keeps;
};

/* Each caller allocates 40 MB through `callees`, which end in the function that it calls. */
static struct hs_profile *profile_of_callers(const char *callees, const struct use *uses)
{
    struct hs_profile *profile = hs_profile_new_heap(512 * 1024);
    for (int i = 0; uses[i].size; i++) {
        g_autofree char *stack = g_strdup_printf("%s @ /opt/a ; caller_%d @ /opt/a ; main @ /opt/a", callees, i);
        int64_t *values = add_row(profile, stack)->values;
        values[HS_ALLOC_SPACE] = 40000000;
        values[HS_ALLOC_OBJECTS] = values[HS_ALLOC_SPACE] / uses[i].size;
        values[HS_INUSE_SPACE] = uses[i].keeps ? values[HS_ALLOC_SPACE] : 0;
    }
    return profile;
}
#define callers_with(callees, ...) profile_of_callers(callees, (const struct use[]){__VA_ARGS__, {0}})
#define check_uses(expected, callees, ...) \
    do { \
        g_autoptr(hs_profile) made = callers_with(callees, __VA_ARGS__); \
        check_first_site(expected, made); \
    } while (0)

static void learns_a_wrapper_from_what_its_callers_do(void **state G_GNUC_UNUSED)
{
    check_uses("caller_0", "a+0x10", {100, true}, {900, false});
    check_uses("caller_0", "a+0x10", {100, true}, {200, true}, {400, true}, {800, true});
    check_uses("caller_0", "a+0x10 @ /opt/a ; a+0x20", {65536, true}, {65536, false}, {65536, false});
    check_uses("caller_0", "grab", {100, true}, {900, false}, {100, true});
    check_uses("caller_0", "refill @ /opt/a ; take", {4096, true}, {4096, false}, {4096, true}, {4096, true});

    check_uses("a+0x10", "a+0x10", {100, true}, {100, true}, {100, true}, {100, true}, {100, true}, {100, true});
    check_uses("a+0x10", "a+0x10", {100, true}, {100, false});
    check_uses("store", "store", {100, true}, {900, false});
    check_uses("store", "store", {100, true}, {200, true}, {400, true}, {800, true});
    check_uses("keep", "std::vector<int>::resize @ /opt/a ; keep", {100, true}, {900, false}, {100, true}, {50, false});
}

static void a_filter_does_not_move_a_site(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_profile) profile = callers_with("a+0x10", {100, true}, {900, false});
    g_autoptr(GRegex) focus = g_regex_new("caller_0", 0, 0, NULL);
    hs_profile_filter(profile, &(struct hs_filter){.focus = focus});
    assert_int_equal(profile->sample_count, 1);
    check_first_site("caller_0", profile);
}

/* Gives the site of the first row, and frees the profile. */
static const struct hs_named_stack *add_profile(struct hs_stacks *stacks, struct hs_profile *profile)
{
    g_autofree uint32_t *indexes = hs_stacks_add(stacks, profile);
    hs_profile_free(profile);
    return hs_stacks_at(stacks, indexes[0]);
}

static void a_later_profile_moves_the_sites_of_all(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_stacks) stacks = hs_stacks_new(true);
    const struct hs_named_stack *stack =
        add_profile(stacks, profile_with("a+0x10 @ /opt/a ; a+0x90 @ /opt/a ; serve @ /opt/a"));
    assert_string_equal(stack->site, "a+0x10");
    add_profile(stacks, callers_with("a+0x10", {100, true}, {900, false}));
    assert_string_equal(stack->site, "a+0x90");
    assert_string_equal(hs_named_caller(stack)->name, "serve");
}

static void namesakes_stay_apart(void **state G_GNUC_UNUSED)
{
    g_autoptr(hs_stacks) stacks = hs_stacks_new(false);
    add_profile(stacks,
                profile_with("load|/app/cart/views.py", "load|/app/shop/views.py", "load|/app/db.py",
                             "add|/a.cc|_Z3addi", "add|/a.cc|_Z3addd", "add|/a.cc|_Z3addi.constprop.0",
                             "A::A|/a.cc|_ZN1AC1Ev", "A::A|/a.cc|_ZN1AC2Ev", "init @ /opt/a", "init @ /opt/b.so"));
    static const char *const labels[] = {
        "load (cart/views.py)", "load (shop/views.py)", "load (db.py)", "add(int)", "add(double)", "A::A", "init (a)",
        "init (b.so)"};
    assert_int_equal(hs_stacks_count(stacks), G_N_ELEMENTS(labels));
    for (uint32_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        g_autofree char *label = hs_stacks_label(stacks, hs_stacks_at(stacks, i)->code);
        assert_string_equal(label, labels[i]);
    }
}

static bool is_one_site(const char *old, const char *new)
{
    g_autoptr(hs_stacks) stacks = hs_stacks_new(false);
    const struct hs_code *first = add_profile(stacks, profile_with(old))->code;
    return add_profile(stacks, profile_with(new))->code == first;
}

static void a_function_is_the_same_in_another_build(void **state G_GNUC_UNUSED)
{
    assert_true(is_one_site("keep|/ci/main/a.c ; main|/ci/main/m.c", "keep|/ci/branch/a.c ; main|/ci/branch/m.c"));
    assert_true(is_one_site("keep|/releases/41/a.rb ; run|/etc/a.rb", "keep|/releases/42/a.rb ; run|/etc/a.rb"));
    assert_true(is_one_site("keep|/src/a.c @ /opt/a", "keep"));
    assert_false(is_one_site("load|/app/a/views.py ; run|/app/m.py", "load|/app/b/views.py ; run|/app/m.py"));
    assert_false(is_one_site("add|/a.cc|_Z3addi", "add|/a.cc|_Z3addd"));
}

static void the_user_has_the_last_word(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRegex) own = g_regex_new("libssl|^xstrdup$", 0, 0, NULL);
    g_autoptr(GRegex) skip = g_regex_new("util\\.c|^SSL_dup$", 0, 0, NULL);
    hs_set_site_rules(own, skip);
    check_site("SSL_new", "CRYPTO_malloc @ /usr/lib/libssl.so.3 ; SSL_new @ /usr/lib/libssl.so.3 ; main @ /opt/a");
    check_site("main", "SSL_dup @ /usr/lib/libssl.so.3 ; main @ /opt/a");
    check_site("xstrdup", "xstrdup ; keep", "xstrdup ; main");
    check_site("keep", "copy|/src/util.c ; keep|/src/main.c");
    hs_set_site_rules(NULL, NULL);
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
        cmocka_unit_test(inlining_does_not_move_a_site),
        cmocka_unit_test(finds_an_installed_script),
        cmocka_unit_test(finds_a_program_in_its_libraries),
        cmocka_unit_test(what_an_allocator_calls_is_part_of_it),
        cmocka_unit_test(learns_a_wrapper_from_what_its_callers_do),
        cmocka_unit_test(a_filter_does_not_move_a_site),
        cmocka_unit_test(a_later_profile_moves_the_sites_of_all),
        cmocka_unit_test(namesakes_stay_apart),
        cmocka_unit_test(a_function_is_the_same_in_another_build),
        cmocka_unit_test(the_user_has_the_last_word),
        cmocka_unit_test(takes_a_shared_function_with_an_allocators_name_for_a_wrapper),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
