#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/symbols/demangle.h"

static void check_all(char *(*convert)(const char *), const char *const pairs[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *name = convert(pairs[i][0]);
        assert_string_equal(name, pairs[i][1] ? pairs[i][1] : pairs[i][0]);
    }
}

static void spells_elixir(void **state G_GNUC_UNUSED)
{
    static const char *const pairs[][2] = {
        {"lists:map/2", NULL},
        {"'Elixir.Broken", NULL},
        {"'Elixir.Shop':main/1", "Shop.main/1"},
        {"'Elixir.Shop.Cart':'valid?'/1", "Shop.Cart.valid?/1"},
        {"'Elixir.Kernel':'/'/2", "Kernel.//2"},
        {"'Elixir.Kernel':'-'/2", "Kernel.-/2"},
        {"'Elixir.Shop':'-main/1-fun-0-'/2", "anonymous fn/2 in Shop.main/1"},
        {"'Elixir.Shop':'-main/1-lc$^0/1-0-'/1", "anonymous fn/1 in Shop.main/1"},
        {"'Elixir.Sessions':init/1 [process heap]", "Sessions.init/1 [process heap]"},
    };
    check_all(hs_spell_script_name, pairs, G_N_ELEMENTS(pairs));
}

static void demangles_c_and_cxx(void **state G_GNUC_UNUSED)
{
    static const char *const pairs[][2] = {
        {"f", NULL},
        {"_Znonsense", NULL},
        {"main.main.func1.2", NULL},
        {"pkg.parts", NULL},
        {"grow.constprop.0.isra.0", "grow"},
        {"grow.part.0.cold", "grow"},
        {"counter.0", "counter"},
        {"stdout@@GLIBC_2.2.5", "stdout"},
        {"_Z11make_bufferv.cold", "make_buffer"},
        {"_Z4nameB5cxx11v", "name"},
        {"_Znam", "operator new[]"},
        {"_ZN12_GLOBAL__N_14Pool4growEm", "(anonymous namespace)::Pool::grow"},
        {"_Z3getIiET_v", "get<int>"},
        {"_ZN3app10g_sessionsE", "app::g_sessions"},
        {"_ZZ5cachevE5table", "cache()::table"},
    };
    check_all(hs_demangle, pairs, G_N_ELEMENTS(pairs));
}

static void demangles_rust(void **state G_GNUC_UNUSED)
{
    static const char *const pairs[][2] = {
        {"_ZN5alloc3vec16Vec$LT$T$C$A$GT$4push17h0123456789abcdefE", "alloc::vec::Vec<T,A>::push"},
        {"_ZN3app4keep17h0123456789abcdefE.llvm.123", "app::keep"},
        {"_ZN30_$LT$app..part..Kind$u20$A$GT$4keep17h0123456789abcdefE", "<app::part::Kind A>::keep"},
        {"_RNvNtCs1234_3app5cache4keep", "app::cache::keep"},
        {"_RNvNtCs1234_3app5cache4keep.llvm.99", "app::cache::keep"},
    };
    check_all(hs_demangle, pairs, G_N_ELEMENTS(pairs));
}

static void demangles_crystal(void **state G_GNUC_UNUSED)
{
    static const char *const pairs[][2] = {
        {"*SessionCache::store_session<Int32>:Nil", "SessionCache::store_session"},
        {"*Array(App::Row)@Array(T)#<<<App::Row>:Array(App::Row)", "Array(T)#<<"},
        {"*Int32@Comparable(T)#<<Int32>:Bool", "Comparable(T)#<"},
        {"*Hash(Int32, String)@Hash(K, V)#[]=<Int32, String>:String", "Hash(K, V)#[]="},
        {"*App::Base+#empty?:Bool", "App::Base#empty?"},
        {"*String#*<Int32>:String", "String#*"},
        {"*puts<String>:Nil", "puts"},
        {"~proc2Proc(Int32, Nil)@/src/app.cr:41", "proc at app.cr:41"},
    };
    check_all(hs_demangle, pairs, G_N_ELEMENTS(pairs));
}

/* Each pair holds the one before it twice, so the name would have 2^30 parts. */
static void leaves_an_exploding_name_mangled(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) symbol = g_string_new("_Z1fI1pIiiE");
    for (int i = 1; i <= 30; i++)
        g_string_append_printf(symbol, "S0_IS%1$c_S%1$c_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i]);
    g_string_append(symbol, "Evv");
    g_autofree char *name = hs_demangle(symbol->str);
    assert_string_equal(name, symbol->str);
    g_autofree char *small = hs_demangle("_Z1fI1pIiiES0_IS1_S1_EEvv");
    assert_string_equal(small, "f<p<int, int>, p<p<int, int>, p<int, int> > >");
}

static void shortens_long_names(void **state G_GNUC_UNUSED)
{
    static const char *const pairs[][2] = {
        {"std::vector<int>::push_back", NULL},
        {"a name that is long but is neither C++ nor Rust </script>", NULL},
        {"a::name<that is long and whose bracket is never closed", NULL},
        {"std::__cxx11::list<char*, std::allocator<char*> >::_M_insert<char* const&>", "std::list<…>::_M_insert<…>"},
        {"(anonymous namespace)::run(std::string const&)::{lambda(int)#1}::operator()",
         "run(…)::{lambda(…)#1}::operator()"},
        {"std::basic_ostream<char, std::char_traits<char> >::operator<<", "std::basic_ostream<…>::operator<<"},
        {"<alloc::vec::Vec<fn() -> u8> as core::clone::Clone>::clone", "Vec<…>::clone"},
    };
    check_all(hs_shorten_name, pairs, G_N_ELEMENTS(pairs));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(demangles_c_and_cxx),
        cmocka_unit_test(spells_elixir),
        cmocka_unit_test(demangles_rust),
        cmocka_unit_test(demangles_crystal),
        cmocka_unit_test(leaves_an_exploding_name_mangled),
        cmocka_unit_test(shortens_long_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
