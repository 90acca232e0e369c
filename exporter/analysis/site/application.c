/* hs_find_application, of evidence.h. Code in site-packages, a gem or /usr/lib is usually a third party's, but an
 * application that is installed lives there too. */
#include <string.h>

#include "exporter/analysis/site/evidence.h"
#include "exporter/profile/known.h"

/* A daemon's name may be a little longer or shorter than that of its library or folder: rsyslogd, postgresql. */
enum { SHORTEST_STEM = 4, LONGEST_ENDING = 2, MOST_WORDS = 64 };

struct application {
    GPtrArray *packages; /* names from the command line */
    char *program;       /* the stem of a native program's name, or NULL */
    char *sources;       /* the folder of main's file, with its slash, or NULL */
    const char *main_package;
};

/* Package indexes take `My-App` and `my_app` for one name. */
static char *normal_name(const char *name, size_t length)
{
    return g_strdelimit(g_ascii_strdown(name, (gssize)length), "-", '_');
}

/* `shop` of `-m shop.web`, `shop.wsgi:app`, `/venv/bin/shop` and `-e 'require "shop"'`. */
static GPtrArray *words_of_command(const char *command)
{
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) arguments = g_strsplit_set(command ? command : "", " \t\n='\"(;", MOST_WORDS);
    for (char **argument = arguments; *argument; argument++) {
        const char *slash = strrchr(*argument, '/'), *word = slash ? slash + 1 : *argument;
        size_t length = strcspn(word, ".:");
        if (length > 0 && *word != '-')
            g_ptr_array_add(words, normal_name(word, length));
    }
    return words;
}

static bool is_common(const char *package)
{
    g_autofree char *name = normal_name(package, strlen(package));
    return hs_is_listed(HS_COMMON_PACKAGES, name);
}

/* A command that names `shop` also means `shop_core`. */
static bool is_own_package(const struct application *application, const char *package)
{
    if (package == application->main_package)
        return true;
    g_autofree char *name = normal_name(package, strlen(package));
    for (guint i = 0; i < application->packages->len; i++) {
        const char *word = application->packages->pdata[i];
        if (g_str_has_prefix(name, word) && (!name[strlen(word)] || name[strlen(word)] == '_') && !is_common(word))
            return !is_common(name);
    }
    return false;
}

/* `sqlite` of `sqlite3`. */
static char *stem_of(const char *name, const char *stops)
{
    size_t length = strcspn(name, stops);
    while (length > 0 && g_ascii_isdigit(name[length - 1]))
        length--;
    return g_ascii_strdown(name, (gssize)length);
}

static bool are_alike(const char *first, const char *second)
{
    size_t shorter = MIN(strlen(first), strlen(second)), longer = MAX(strlen(first), strlen(second));
    return shorter > 0 && strncmp(first, second, shorter) == 0 &&
           (shorter == longer || (shorter >= SHORTEST_STEM && longer - shorter <= LONGEST_ENDING));
}

/* A library that is named after the program, or lies in a folder that is. */
static bool is_own_module(const struct application *application, const char *path)
{
    if (!application->program)
        return false;
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    for (char **part = parts; *part; part++) {
        g_autofree char *stem = stem_of(*part + (g_str_has_prefix(*part, "lib") ? strlen("lib") : 0), "-_.");
        if (are_alike(stem, application->program))
            return true;
    }
    return false;
}

static bool is_main(const char *name)
{
    return strcmp(name, "main") == 0 || strcmp(name, "main.main") == 0 ||
           (g_str_has_suffix(name, "::main") && strchr(name, ':') == name + strlen(name) - strlen("::main"));
}

/* pprof's first mapping is the program. One that is not installed may be a `curl-test`, which is no part of curl. */
static void describe_program(struct application *application, const struct hs_evidence *evidence)
{
    const struct hs_profile *profile = evidence->profile;
    const char *path = profile->mapping_count ? profile->mappings[0].path : "";
    if (!*path || hs_is_listed(HS_RUNTIME_MODULES, path) || hs_is_listed(HS_LIBRARY_MODULES, path))
        return;
    g_autofree char *name = g_path_get_basename(path);
    application->program = stem_of(name, hs_is_listed(HS_INSTALLED_PROGRAMS, path) ? "-_." : ".");
    for (size_t i = 0; i < evidence->first_lines[profile->location_count] && !application->sources; i++) {
        const struct hs_code *code = evidence->lines[i];
        if (code->rank > HS_RANK_LIBRARY || *code->file != '/' || !is_main(code->name))
            continue;
        application->sources = g_strndup(code->file, MAX(strrchr(code->file, '/') + 1 - code->file, 2));
        application->main_package = code->package;
    }
}

static bool is_own(const struct application *application, const struct hs_code *code, GHashTable *answers)
{
    const char *whole = *code->package ? code->package : code->module;
    gpointer answer;
    if (!g_hash_table_lookup_extended(answers, whole, NULL, &answer)) {
        answer =
            GINT_TO_POINTER(*code->package ? is_own_package(application, whole) : is_own_module(application, whole));
        g_hash_table_insert(answers, (gpointer)whole, answer);
    }
    if (*code->package)
        return answer != NULL;
    bool shares_sources = application->sources && g_str_has_prefix(code->file, application->sources);
    return (answer || shares_sources) && !hs_is_listed(HS_LIBRARY_FILES, code->file);
}

enum standing { UNSEEN, COMMON, HOSTED, CALLED };

static enum standing standing_of(GHashTable *packages, const char *package)
{
    enum standing standing = GPOINTER_TO_INT(g_hash_table_lookup(packages, package));
    if (standing == UNSEEN) {
        standing = is_common(package) ? COMMON : HOSTED;
        g_hash_table_insert(packages, (gpointer)package, GINT_TO_POINTER(standing));
    }
    return standing;
}

static bool is_uncommon_package(GHashTable *packages, const struct hs_code *code)
{
    return code->rank <= HS_RANK_LIBRARY && *code->package && standing_of(packages, code->package) != COMMON;
}

/* A package that another calls is its dependency, unless it is the outermost one, being called back. */
static void note_dependencies(const struct hs_evidence *evidence, const struct hs_sample *row, GHashTable *packages)
{
    const char *outermost = NULL, *callee = NULL;
    struct hs_walk first = {.evidence = evidence, .row = row}, second = first;
    for (const struct hs_code *code; (code = hs_walk_outwards(&first));)
        outermost = is_uncommon_package(packages, code) ? code->package : outermost;
    for (const struct hs_code *code; outermost && (code = hs_walk_outwards(&second));) {
        if (code->rank > HS_RANK_LIBRARY)
            continue;
        const char *caller = is_uncommon_package(packages, code) ? code->package : NULL;
        if (caller && callee && callee != caller && callee != outermost)
            g_hash_table_insert(packages, (gpointer)callee, GINT_TO_POINTER(CALLED));
        callee = caller;
    }
}

/* Under a server, the application is the package that is no common one, and no other's dependency. */
static void find_hosted_packages(const struct hs_evidence *evidence)
{
    g_autoptr(GHashTable) packages = g_hash_table_new(NULL, NULL);
    size_t line_count = evidence->first_lines[evidence->profile->location_count];
    bool any = false;
    for (size_t i = 0; i < line_count && !any; i++)
        any = evidence->lines[i]->rank != HS_RANK_OWN && is_uncommon_package(packages, evidence->lines[i]);
    const struct hs_sample *row;
    for (size_t i = 0; any && (row = hs_any_row(evidence->profile, i)); i++)
        note_dependencies(evidence, row, packages);
    for (size_t i = 0; any && i < line_count; i++) {
        struct hs_code *code = evidence->lines[i];
        if (code->rank != HS_RANK_OWN && is_uncommon_package(packages, code))
            hs_code_set_rank(code, standing_of(packages, code->package) == HOSTED ? HS_RANK_HOSTED : HS_RANK_LIBRARY);
    }
}

void hs_find_application(const struct hs_evidence *evidence)
{
    struct application application = {.packages = words_of_command(hs_profile_fact(evidence->profile, "command"))};
    describe_program(&application, evidence);
    g_autoptr(GHashTable) answers = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < evidence->first_lines[evidence->profile->location_count]; i++) {
        struct hs_code *code = evidence->lines[i];
        if ((code->rank == HS_RANK_LIBRARY || code->rank == HS_RANK_HOSTED) && is_own(&application, code, answers))
            hs_code_set_rank(code, HS_RANK_OWN);
    }
    g_ptr_array_unref(application.packages);
    g_free(application.program);
    g_free(application.sources);
    find_hosted_packages(evidence);
}
