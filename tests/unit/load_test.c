#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "exporter/formats/folded.h"
#include "exporter/formats/load.h"
#include "exporter/formats/pprof.h"

#define MAPS "\nMAPPED_LIBRARIES:\n1000-2000 r-xp 00003000 00:00 0 no such folder/app\n"

static struct hs_profile *load(const char *text)
{
    g_autoptr(GError) error = NULL;
    struct hs_profile *profile = hs_load_bytes("file", text, strlen(text), &error);
    if (!profile)
        fail_msg("%s", error->message);
    return profile;
}

static void check_folded(const char *text, const char *expected)
{
    g_autoptr(hs_profile) profile = load(text);
    g_autoptr(GBytes) folded = hs_folded_write(profile, profile->default_type);
    assert_string_equal(g_bytes_get_data(folded, NULL), expected);
}

static void check_refused(const char *text, const char *cause)
{
    g_autoptr(GError) error = NULL;
    assert_null(hs_load_bytes("file", text, strlen(text), &error));
    if (!g_str_has_prefix(error->message, "file: ") || !strstr(error->message, cause))
        fail_msg("`%s` does not name the file and `%s`", error->message, cause);
}

static void reads_folded_stacks_as_people_save_them(void **state G_GNUC_UNUSED)
{
    static const char *const forms[] = {
        "main;a b 3\nmain;c 4\n",
        "\xef\xbb\xbfmain;a b 3\r\nmain;c 4",
        "main;a b 3\rmain;c 4\r",
        "\n# made in 2024\n  main;a b\t3 \n\n#end\nmain;c;  4\n\n",
        "main;c 1.5\nmain;a b 3.0\nmain;c 0.25e1\n",
        "main;c 5\nmain;a b 3\nmain;c -1\n",
        "main;a b 1 3\nmain;c 0 4\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
        check_folded(forms[i], "main;a b 3\nmain;c 4\n");
    check_folded("#<Class:A>#run 9007199254740993\n", "#<Class:A>#run 9007199254740993\n");
    check_folded("main;worker 1 3\nmain 4\n", "main 4\nmain;[worker 1] 3\n");
}

static void says_what_is_wrong_with_text(void **state G_GNUC_UNUSED)
{
    check_refused("", "empty");
    check_refused("\n \n", "empty");
    check_refused("<html>\n", "not a profile");
    check_refused("\xff\xfem", "UTF-16");
    check_refused("a 1\nb;c", "line 2 has no count after its stack; the file seems to be cut short");
    check_refused("a 1\nb 1,234\n", "line 2: the count `1,234`");
    check_refused("a 99999999999999999999\n", "too large");
    check_refused("a 9223372036854775807\na 1\n", "too large");
}

static void limits_depth(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) folded = g_string_new(" 1\n");
    g_autoptr(GString) dump = g_string_new("heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @");
    for (int i = 0; i < HS_STACK_DEPTH_LIMIT; i++) {
        g_string_prepend(folded, "f;");
        g_string_append(dump, " 0x10");
    }
    hs_profile_free(load(folded->str));
    hs_profile_free(load(dump->str));
    check_refused(g_string_prepend(folded, "f;")->str, "deeper than the limit");
    check_refused(g_string_append(dump, " 0x10")->str, "deeper than the limit");
}

static void reads_an_exact_gperftools_dump(void **state G_GNUC_UNUSED)
{
    const char *dump = "heap profile: 3: 30 [ 5: 70] @ heapprofile\r\n 3: 30 [ 5: 70] @ 0x1011 0x5001\r\n" MAPS;
    check_folded(dump, "0x5000;app+0x3010 30\n");
    g_autoptr(hs_profile) profile = load(dump);
    assert_memory_equal(profile->samples[0].values, ((int64_t[]){5, 70, 3, 30}), 4 * sizeof(int64_t));
    assert_null(profile->samples[0].variances);
    assert_non_null(strstr(hs_profile_fact(profile, "note"), "no such folder/app"));
}

/* Blocks as large as the period are sampled with a chance of 1 - 1/e, so 2,000 bytes stand for 3,163. */
static void unsamples(void **state G_GNUC_UNUSED)
{
    static const char *const dumps[] = {
        "heap profile: 2: 2000 [2: 2000] @ heapz_v2/1000\n2: 2000 [2: 2000] @ 0x11\n",
        "heap profile: 2: 2000 [4: 4000] @ heap/2000\n2: 2000 [4: 4000] @ 0x11\n#\t0x10\tmain.f+0x1\n",
        ("heap_v2/1000\n t*: 2: 2000 [0: 0]\n t0: 2: 2000 [0: 0] main\n@ 0x11\n t*: 2: 2000 [0: 0]\n t0: 2: 2000 [0: "
         "0]\n"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(dumps); i++) {
        check_folded(dumps[i], "0x10 3163\n");
        g_autoptr(hs_profile) profile = load(dumps[i]);
        double chance = 1 - 1 / M_E, variance = 2 * 1e6 * (1 - chance) / (chance * chance);
        assert_true(fabs(hs_sample_variance(profile->samples, profile->default_type) / variance - 1) < 1e-9);
    }
}

static void says_what_is_wrong_with_a_dump(void **state G_GNUC_UNUSED)
{
    check_refused("heap profile: 2: 16 [2: 16] @ heapprofile\n1: 8 [1: 8] @ 0x10\n", "cut short");
    check_refused("heap profile: 2: 16 [2: 16] @ heapprofile\n1: 8 [1", "cut short");
    check_refused("heap_v2/512\n t*: 1: 8 [0: 0]\n@ 0x10\n", "cut short");
    check_refused("heap_v2/512\n t*: 1: 8 [0: 0]\n@ 0x10\n t0: 1: 8 [0: 0]\n" MAPS, "line 4");
    check_refused("heap profile: 1: 8 [1: 8] @ other\n", "known kind");
    check_refused("heap profile: 0: 8 [0: 8] @ heapprofile\n0: 8 [0: 8] @ 0x10\n", "line 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_folded_stacks_as_people_save_them),
        cmocka_unit_test(says_what_is_wrong_with_text),
        cmocka_unit_test(limits_depth),
        cmocka_unit_test(reads_an_exact_gperftools_dump),
        cmocka_unit_test(unsamples),
        cmocka_unit_test(says_what_is_wrong_with_a_dump),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
