#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "exporter/http/url.h"
#include "exporter/push/settings.h"

static struct hs_net_settings *read_with(const char *variable, const char *value)
{
    g_setenv(variable, value, true);
    g_autoptr(GError) error = NULL;
    struct hs_net_settings *settings = hs_net_settings_read(false, &error);
    g_unsetenv(variable);
    assert_true(settings ? !error : g_error_matches(error, HS_ERROR, HS_ERROR_USAGE));
    return settings;
}

static void reads_listen_addresses(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"6060", "127.0.0.1"}, {" 6060\r\n", "127.0.0.1"},
        {":6060", ""},         {"0.0.0.0:6060", "0.0.0.0"},
        {"[::1]:6060", "::1"}, {"my-host.lan:6060", "my-host.lan"},
        {"[::]:6060", "::"},   {"http://localhost:6060/", "localhost"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(hs_net_settings) settings = read_with("HEAPSIP_LISTEN", cases[i][0]);
        assert_string_equal(settings ? settings->listen_host : "refused", cases[i][1]);
        assert_int_equal(settings ? settings->listen_port : 0, 6060);
    }
    static const char *const bad[] = {"0", "65536", "-1", "host", "host:", "::1:80", "1.2.3.4", "a b:80", "\xff:80"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_null(read_with("HEAPSIP_LISTEN", bad[i]));
}

static void limits_labels_to_what_pyroscope_takes(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) labels = g_string_new(NULL);
    for (int i = 0; i < 15; i++)
        g_string_append_printf(labels, "name%d=%0*d,", i, 2048, 0);
    g_autoptr(hs_net_settings) settings = read_with("HEAPSIP_LABEL", labels->str);
    assert_int_equal(settings ? g_hash_table_size(settings->labels) : 0, 15);
    assert_null(read_with("HEAPSIP_LABEL", g_string_append(labels, "more=1")->str));
    g_string_printf(labels, "name=%0*d", 2049, 0);
    assert_null(read_with("HEAPSIP_LABEL", labels->str));
    assert_null(read_with("HEAPSIP_LABEL", "name=\xff"));
}

static void hides_credentials_in_any_text(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"http://user:secret@host/path", "http://host/path"},
        {"--db=postgres://user:se/c@ret@host", "--db=postgres://host"},
        {"a://u:p@one,b://u:p@two \xff", "a://one,b://two \xff"},
        {"http://host/ me@example.com", "http://host/ me@example.com"},
        {"http://host/\x1fme@example.com", "http://host/\x1fme@example.com"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *hidden = hs_hide_credentials(cases[i][0]);
        assert_string_equal(hidden, cases[i][1]);
    }
    g_autofree char *long_url = g_strdup_printf("http://user:%0*d@host", 1000000, 0);
    g_autofree char *hidden = hs_hide_credentials(long_url);
    assert_string_equal(hidden, "http://host");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_listen_addresses),
        cmocka_unit_test(limits_labels_to_what_pyroscope_takes),
        cmocka_unit_test(hides_credentials_in_any_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
