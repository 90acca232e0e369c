#include "exporter/analysis/site/origin.h"

#include <string.h>

#include "exporter/profile/allocators.h"
#include "exporter/profile/known.h"
#include "exporter/profile/unnamed.h"

/* What a file's or a module's path tells. Paths are few, so each is judged once. */
struct origin {
    enum hs_rank rank;
    const char *package;
    bool is_script;
};

struct judge {
    struct hs_codes *codes;
    GHashTable *files, *modules; /* interned path -> struct origin */
};

static const GRegex *own_rule, *skip_rule;

void hs_set_site_rules(const GRegex *own, const GRegex *skip)
{
    own_rule = own;
    skip_rule = skip;
}

static enum hs_rank rank_of_module(const char *path)
{
    if (hs_is_allocator_module(path))
        return HS_RANK_ALLOCATOR;
    if (hs_is_listed(HS_RUNTIME_MODULES, path))
        return HS_RANK_RUNTIME;
    return hs_is_listed(HS_LIBRARY_MODULES, path) ? HS_RANK_LIBRARY : HS_RANK_OWN;
}

static enum hs_rank rank_of_file(const char *path)
{
    if (hs_is_listed(HS_RUNTIME_FILES, path))
        return HS_RANK_RUNTIME;
    /* Some producers give a file's path from its package on. */
    bool in_package = *path != '/' && g_str_has_suffix(path, ".py") && strchr(path, '/') &&
                      hs_starts_with_listed(HS_COMMON_PACKAGES, path, "/");
    return in_package || hs_is_listed(HS_LIBRARY_FILES, path) ? HS_RANK_LIBRARY : HS_RANK_OWN;
}

static const struct origin *find_origin(struct judge *judge, const char *path, bool is_module)
{
    GHashTable *table = is_module ? judge->modules : judge->files;
    struct origin *origin = g_hash_table_lookup(table, path);
    if (origin)
        return origin;
    origin = g_new(struct origin, 1);
    origin->rank = is_module ? rank_of_module(path) : rank_of_file(path);
    g_autofree char *package = origin->rank <= HS_RANK_LIBRARY ? hs_find_listed(HS_PACKAGE_FOLDERS, path) : NULL;
    origin->package = hs_codes_text(judge->codes, package);
    origin->rank = package ? HS_RANK_LIBRARY : origin->rank;
    origin->is_script = !is_module && hs_is_listed(HS_SCRIPT_FILES, path);
    g_hash_table_insert(table, (gpointer)path, origin);
    return origin;
}

/* C++ programs have namespaces called `core` too. */
static bool may_be_rust(const struct hs_code *code)
{
    if (*code->file)
        return g_str_has_suffix(code->file, ".rs");
    const char *hash = g_strrstr(code->symbol, "17h");
    return !g_str_has_prefix(code->symbol, "_Z") || (hash && strlen(hash) == strlen("17h0123456789abcdefE"));
}

/* `<T as Trait>::method` belongs to T's crate, or to the trait's if T is a primitive or a parameter. */
static bool is_rust_library(const char *name)
{
    const char *trait = *name == '<' ? strstr(name, " as ") : NULL;
    if (trait && !memchr(name, ':', trait - name))
        return hs_is_listed(HS_RUST_CRATES, trait + strlen(" as "));
    return hs_is_listed(HS_RUST_CRATES, name + strspn(name, "<&"));
}

/* Erlang's `module:function/arity` or Elixir's `Module.function/arity`, perhaps with a remark after it. */
static bool is_beam_function(const char *name)
{
    const char *slash = strrchr(name, '/');
    size_t digits = slash ? strspn(slash + 1, "0123456789") : 0;
    return digits > 0 && !g_ascii_isalpha(slash[1 + digits]) && slash[1 + digits] != '.' && strpbrk(name, ":.") &&
           !strstr(name, "::");
}

static bool is_beam_library(const char *name)
{
    const char *enclosing = g_strrstr(name, " in "); /* `anonymous fn/2 in Enum.map/2` */
    name = enclosing ? enclosing + strlen(" in ") : name;
    name += *name == '\'' || *name == ':';
    if (g_str_has_prefix(name, "Elixir."))
        name += strlen("Elixir.");
    if (!g_ascii_isupper(*name))
        return hs_starts_with_listed(HS_ERLANG_MODULES, name, ":'.");
    size_t length = strcspn(name, ".:'");
    while (name[length] == '.' && g_ascii_isupper(name[length + 1]))
        length += 1 + strcspn(name + length + 1, ".:'");
    g_autofree char *module = g_strndup(name, length);
    return hs_is_listed(HS_ELIXIR_MODULES, module);
}

static bool is_go(const struct hs_code *code)
{
    return g_str_has_suffix(code->file, ".go") || g_str_has_suffix(code->file, ".s");
}

static bool has_runtime_name(const struct hs_code *code)
{
    const char *name = code->name;
    if (*code->symbol == '*' || *code->symbol == '~')
        return !*code->file && hs_starts_with_listed(HS_CRYSTAL_TYPES, name + (*name == '~'), "(:#");
    if (*name == '[' && g_str_has_suffix(name, "]") && name[1] != ']')
        return true;
    if (is_rust_library(name) && may_be_rust(code))
        return true;
    if ((is_go(code) || (!*code->file && *code->module && strchr(name, '.'))) && !hs_is_unnamed(name) &&
        hs_starts_with_listed(HS_GO_PACKAGES, name, "./"))
        return true;
    /* With a file of its own, a `clone` or `getline` is the user's. */
    bool plain = !strpbrk(name, ":._");
    return hs_is_listed(HS_RUNTIME_NAMES, name) && !(plain && *code->file);
}

/* The few lines in bin/ that start a program which was installed as a package or gem. */
static bool is_launcher(const struct hs_code *code)
{
    return hs_is_listed(HS_LAUNCHER_NAMES, code->name) && hs_is_listed(HS_LAUNCHER_FILES, code->file);
}

static enum hs_rank rank_of_name(const struct hs_code *code, bool is_script)
{
    if (is_beam_function(code->name))
        return is_beam_library(code->name) ? HS_RANK_RUNTIME : HS_RANK_OWN;
    if (is_launcher(code))
        return HS_RANK_LIBRARY;
    if (is_script)
        return HS_RANK_OWN;
    if (hs_is_allocator(&(struct hs_function){code->name, code->symbol, code->file, 0}))
        return HS_RANK_ALLOCATOR;
    return has_runtime_name(code) ? HS_RANK_RUNTIME : HS_RANK_OWN;
}

/* Without a mapping, `libc.so.6+0x2724a` still tells its module, and `0x7f12` that it is nobody's that we know. */
static enum hs_rank rank_of_unmapped(struct judge *judge, const char *name)
{
    if (!hs_is_unnamed(name))
        return HS_RANK_OWN;
    const char *offset = g_strrstr(name, "+0x");
    g_autofree char *module = offset ? g_strndup(name, offset - name) : NULL;
    return module ? find_origin(judge, hs_codes_text(judge->codes, module), true)->rank : HS_RANK_LIBRARY;
}

static bool matches(const GRegex *rule, const char *text)
{
    return rule && *text && g_regex_match(rule, text, 0, NULL);
}

/* To own a file or a module leaves its allocators what they are; a rule that names only the function does not. */
static void apply_rules(struct hs_code *code)
{
    bool owns_place = matches(own_rule, code->file) || matches(own_rule, code->module);
    if (matches(skip_rule, code->name) || matches(skip_rule, code->file) || matches(skip_rule, code->module)) {
        enum hs_code_kind kind = code->kind;
        hs_code_set_rank(code, HS_RANK_SKIPPED);
        code->kind = MAX(code->kind, kind);
        code->is_forced = true;
    } else if (owns_place ? code->rank != HS_RANK_ALLOCATOR : matches(own_rule, code->name)) {
        hs_code_set_rank(code, HS_RANK_OWN);
        code->is_forced = !owns_place;
    }
}

static void judge_code(struct judge *judge, struct hs_code *code)
{
    const struct origin *file = find_origin(judge, code->file, false), *module = find_origin(judge, code->module, true);
    bool is_script = file->is_script || is_beam_function(code->name);
    enum hs_rank rank = rank_of_name(code, is_script);
    /* The top level of a Crystal program has lines of every file. */
    if (rank <= HS_RANK_LIBRARY && strcmp(code->name, "__crystal_main") != 0)
        rank = MAX(rank, file->rank);
    /* A producer may give a script's frames the mapping of their interpreter. */
    if (!is_script)
        rank = MAX(rank, *code->module ? module->rank : rank_of_unmapped(judge, code->name));
    hs_code_set_rank(code, rank == HS_RANK_RUNTIME && is_script ? HS_RANK_RUNTIME_SCRIPT : rank);
    code->package = *file->package ? file->package : module->package;
    code->is_script = is_script;
    code->is_native = !is_script && *code->module && !is_go(code);
    apply_rules(code);
}

void hs_judge_origins(struct hs_codes *codes, uint32_t first)
{
    g_autoptr(GHashTable) files = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) modules = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (uint32_t i = first; i < hs_codes_count(codes); i++)
        judge_code(&(struct judge){codes, files, modules}, hs_codes_at(codes, i));
}
