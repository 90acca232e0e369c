#include "exporter/analysis/site/origin.h"

#include <string.h>

#include "exporter/profile/allocators.h"
#include "exporter/profile/known.h"

struct hs_origins {
    GHashTable *files; /* path -> kind + 1 */
};

struct hs_origins *hs_origins_new(void)
{
    struct hs_origins *origins = g_new(struct hs_origins, 1);
    origins->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return origins;
}

void hs_origins_free(struct hs_origins *origins)
{
    g_hash_table_unref(origins->files);
    g_free(origins);
}

static enum hs_code_kind judge_file(struct hs_origins *origins, const char *path)
{
    int kind = GPOINTER_TO_INT(g_hash_table_lookup(origins->files, path)) - 1;
    if (kind >= 0)
        return kind;
    kind = hs_is_listed(HS_RUNTIME_FILES, path)   ? HS_CODE_RUNTIME
           : hs_is_listed(HS_LIBRARY_FILES, path) ? HS_CODE_LIBRARY
                                                  : HS_CODE_USER;
    g_hash_table_insert(origins->files, g_strdup(path), GINT_TO_POINTER(kind + 1));
    return kind;
}

enum hs_code_kind hs_module_origin(struct hs_origins *origins G_GNUC_UNUSED, const char *path)
{
    if (hs_is_allocator_module(path))
        return HS_CODE_ALLOCATOR;
    if (hs_is_listed(HS_RUNTIME_MODULES, path))
        return HS_CODE_RUNTIME;
    return hs_is_listed(HS_LIBRARY_MODULES, path) ? HS_CODE_LIBRARY : HS_CODE_USER;
}

static bool is_script(const struct hs_function *function)
{
    return g_str_has_suffix(function->file, ".py") || g_str_has_suffix(function->file, ".rb");
}

/* C++ programs have namespaces called `core` too. */
static bool may_be_rust(const struct hs_function *function)
{
    if (*function->file)
        return g_str_has_suffix(function->file, ".rs");
    const char *hash = g_strrstr(function->system_name, "17h");
    return !g_str_has_prefix(function->system_name, "_Z") || (hash && strlen(hash) == strlen("17h0123456789abcdefE"));
}

/* `<T as Trait>::method` belongs to T's crate, or to the trait's if T is a primitive or a parameter. */
static bool is_rust_library(const char *name)
{
    const char *trait = *name == '<' ? strstr(name, " as ") : NULL;
    if (trait && !memchr(name, ':', trait - name))
        return hs_is_listed(HS_RUST_CRATES, trait + strlen(" as "));
    return hs_is_listed(HS_RUST_CRATES, name + strspn(name, "<&"));
}

/* module:function/arity */
static bool is_erlang(const char *name)
{
    const char *colon = strchr(name, ':'), *slash = strrchr(name, '/');
    return colon && colon[1] != ':' && slash > colon && g_ascii_isdigit(slash[1]);
}

static bool is_runtime(const struct hs_function *function)
{
    const char *name = function->name;
    if (is_erlang(name))
        return hs_starts_with_listed(HS_ERLANG_MODULES, name + (*name == '\''), ":'");
    if (*function->system_name == '*' || *function->system_name == '~')
        return !*function->file && hs_starts_with_listed(HS_CRYSTAL_TYPES, name + (*name == '~'), "(:#");
    if (*name == '[' && g_str_has_suffix(name, "]") && name[1] != ']')
        return true;
    if (is_rust_library(name) && may_be_rust(function))
        return true;
    /* With a file of its own, a `clone` or `getline` is the user's. */
    bool plain = !strpbrk(name, ":._");
    return hs_is_listed(HS_RUNTIME_NAMES, name) && !(plain && *function->file);
}

/* The few lines in bin/ that start a program which was installed as a package or gem. */
static bool is_launcher(const struct hs_function *function)
{
    const char *folder = *function->name == '<' ? g_strrstr(function->file, "bin/") : NULL;
    return folder && !strchr(folder + strlen("bin/"), '/');
}

enum hs_code_kind hs_function_origin(struct hs_origins *origins, const struct hs_function *function)
{
    if (!is_script(function) && hs_is_allocator(function))
        return HS_CODE_ALLOCATOR;
    if (!is_script(function) && is_runtime(function))
        return HS_CODE_RUNTIME;
    if (is_launcher(function))
        return HS_CODE_LIBRARY;
    /* The top level of a Crystal program has lines of every file. */
    return strcmp(function->name, "__crystal_main") == 0 ? HS_CODE_USER : judge_file(origins, function->file);
}
