#include "exporter/symbols/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

/* Back-references let a short symbol stand for gigabytes. Such a name stays mangled. */
enum { MAX_NAME_BYTES = 64 * 1024 };

struct output {
    GString *text;
    jmp_buf too_long;
};

static char *find_clone_suffix(char *symbol)
{
    static const char *const words[] = {".cold", ".constprop", ".isra",   ".part",       ".lto_priv",
                                        ".llvm", ".clone",     ".__uniq", ".localalias", ".specialized"};
    for (char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));) {
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
            size_t length = strlen(words[i]);
            /* Two dots are a `::` of Rust. */
            if (dot[-1] != '.' && strncmp(dot, words[i], length) == 0 && (!dot[length] || dot[length] == '.'))
                return dot;
        }
    }
    /* A number tells static names apart: `counter.0`. Go's `main.main.func1.2` has more dots, and keeps it. */
    char *dot = strchr(symbol, '.');
    return dot && dot > symbol && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")] ? dot : NULL;
}

static bool is_crystal(const char *symbol)
{
    return *symbol == '*' || *symbol == '~';
}

char *hs_strip_symbol_suffixes(const char *symbol)
{
    if (is_crystal(symbol))
        return g_strdup(symbol);
    char *name = g_strndup(symbol, strcspn(symbol, "@"));
    char *suffix = find_clone_suffix(name);
    if (suffix)
        *suffix = '\0';
    return name;
}

/* The end of the type at `text`, such as `Hash(K, V)`, `IO+`, `Foo:Module` or `(Int32 | Nil)`. */
static const char *skip_crystal_type(const char *text)
{
    for (int depth = 0; *text; text++) {
        depth += (*text == '(') - (*text == ')');
        if (depth <= 0 && (*text == '@' || *text == '#' || g_str_has_prefix(text, "::")))
            break;
    }
    return text;
}

static size_t crystal_method_length(const char *method)
{
    size_t length = 0;
    while (g_ascii_isalnum(method[length]) || method[length] == '_' || (method[length] & 0x80))
        length++;
    if (length > 0)
        return length + (method[length] && strchr("?!=", method[length]));
    /* An operator runs up to the return type or the argument types: `<<<Int32>` is `<<` of an Int32. */
    length = strspn(method, "+-*/%&|^~!=<>[]?");
    return length > 1 && method[length - 1] == '<' && method[length] && method[length] != ':' ? length - 1 : length;
}

/* `*Receiver@Owner#method<Arguments>:Result` becomes `Owner#method`, which is what the source says. */
static char *demangle_crystal_method(const char *symbol)
{
    GString *name = g_string_new(NULL);
    while (g_ascii_isupper(*symbol) || *symbol == '(') {
        const char *end = skip_crystal_type(symbol);
        size_t separator = *end == ':' ? 2 : *end != '\0';
        g_string_append_len(name, symbol, end - symbol - (end[-1] == '+'));
        g_string_append_len(name, end, (gssize)separator);
        if (*end == '@')
            g_string_truncate(name, 0);
        symbol = end + separator;
    }
    g_string_append_len(name, symbol, (gssize)crystal_method_length(symbol));
    return g_string_free(name, FALSE);
}

static char *demangle_crystal(const char *symbol)
{
    if (*symbol == '*')
        return demangle_crystal_method(symbol + 1);
    const char *place = g_str_has_prefix(symbol, "~proc") ? strchr(symbol, '@') : NULL;
    if (!place)
        return g_strdup(symbol);
    g_autofree char *file = g_path_get_basename(place + 1);
    return g_strconcat("proc at ", file, NULL);
}

static void append_part(const char *part, size_t size, void *data)
{
    struct output *output = data;
    if (output->text->len + size > MAX_NAME_BYTES)
        longjmp(output->too_long, 1);
    g_string_append_len(output->text, part, (gssize)size);
}

/* The callback forms of libiberty hold no memory while they call back, so they can be left by a jump. */
static bool demangle_with(int (*demangler)(const char *, int, demangle_callbackref, void *), const char *symbol,
                          int options, GString *name)
{
    struct output output = {.text = g_string_truncate(name, 0)};
    if (setjmp(output.too_long))
        return false;
    return demangler(symbol, options, append_part, &output) != 0;
}

/* gcc tags each function that returns a std::string: `name[abi:cxx11]`. */
static void erase_abi_tags(GString *name)
{
    for (char *tag = name->str, *end; (tag = strstr(tag, "[abi:")) && (end = strchr(tag, ']'));)
        g_string_erase(name, tag - name->str, end + 1 - tag);
}

static char *demangle_itanium_or_rust(const char *symbol)
{
    g_autoptr(GString) name = g_string_new(NULL);
    /* Rust first, since its legacy names are valid C++ too. */
    if (!demangle_with(rust_demangle_callback, symbol, DMGL_ANSI, name) &&
        !demangle_with(cplus_demangle_v3_callback, symbol, DMGL_ANSI, name))
        return NULL;
    erase_abi_tags(name);
    return g_strdup(name->str);
}

char *hs_demangle(const char *symbol)
{
    g_autofree char *plain = hs_strip_symbol_suffixes(symbol);
    g_autofree char *name = NULL;
    if (is_crystal(plain))
        name = demangle_crystal(plain);
    else if (g_str_has_prefix(plain, "_Z") || g_str_has_prefix(plain, "_R"))
        name = demangle_itanium_or_rust(plain);
    return g_strdup(name && *name ? name : *plain ? plain : symbol);
}

char *hs_spell_script_name(const char *name)
{
    if (!g_str_has_prefix(name, "'Elixir."))
        return g_strdup(name);
    /* The compiler names an anonymous function after the one around it: '-main/1-fun-0-'. */
    g_auto(GStrv) parts = g_regex_split_simple(
        "^'Elixir\\.([^']+)':(?|'-(.+?/\\d+)-[^']*'()|()'(.+)'|()([^'/]+))/(\\d+)", name, G_REGEX_RAW, 0);
    enum { MODULE = 1, OUTER, FUNCTION, ARITY, REST, PARTS };
    if (g_strv_length(parts) != PARTS)
        return g_strdup(name);
    if (*parts[OUTER])
        return g_strdup_printf("anonymous fn/%s in %s.%s%s", parts[ARITY], parts[MODULE], parts[OUTER], parts[REST]);
    return g_strdup_printf("%s.%s/%s%s", parts[MODULE], parts[FUNCTION], parts[ARITY], parts[REST]);
}

char *hs_demangle_signature(const char *symbol)
{
    g_autofree char *plain = hs_strip_symbol_suffixes(symbol);
    g_autoptr(GString) name = g_string_new(NULL);
    if (!g_str_has_prefix(plain, "_Z") ||
        !demangle_with(cplus_demangle_v3_callback, plain, DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP, name) ||
        !strchr(name->str, '('))
        return NULL;
    erase_abi_tags(name);
    return g_strdup(name->str);
}
