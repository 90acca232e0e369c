/* hs_shorten_name, of describe.h. */
#include <string.h>

#include "exporter/analysis/site/describe.h"

enum { SHORT_ENOUGH = 40 };

/* The bracket that closes the one at `open`, or NULL. */
static const char *find_closing(const char *open)
{
    size_t depth = 0;
    for (const char *at = open; *at; at++) {
        if (*at == '<' || *at == '(')
            depth++;
        else if ((*at == ')' || (*at == '>' && at[-1] != '-')) && --depth == 0)
            return at;
    }
    return NULL;
}

static size_t noise_length(const char *text)
{
    static const char *const noise[] = {"(anonymous namespace)::", "__cxx11::", "__1::", "__detail::"};
    for (size_t i = 0; i < G_N_ELEMENTS(noise); i++)
        if (*text == *noise[i] && g_str_has_prefix(text, noise[i]))
            return strlen(noise[i]);
    return 0;
}

/* Empties the brackets of templates and parameter lists. */
static void append_outline(GString *outline, const char *text, const char *end)
{
    while (text < end) {
        size_t noise = noise_length(text);
        if (noise) {
            text += noise;
        } else if (*text == 'o' && g_str_has_prefix(text, "operator")) {
            size_t length = strlen("operator") + strspn(text + strlen("operator"), "<>=-");
            g_string_append_len(outline, text, (gssize)length);
            text += length;
        } else if (*text == '<' || *text == '(') {
            const char *closing = find_closing(text);
            if (!closing) {
                g_string_append_len(outline, text, end - text);
                return;
            }
            g_string_append_printf(outline, "%c%s%c", *text, closing > text + 1 ? "…" : "", *closing);
            text = closing + 1;
        } else {
            g_string_append_c(outline, *text++);
        }
    }
}

/* Rust's `<path::Type<T> as path::Trait>` becomes `Type<…>`. Gives the rest of the name. */
static const char *append_rust_type(GString *outline, const char *name)
{
    const char *closing = *name == '<' ? find_closing(name) : NULL;
    if (!closing || !g_str_has_prefix(closing, ">::"))
        return name;
    g_autoptr(GString) inside = g_string_new(NULL);
    append_outline(inside, name + 1, closing);
    char *trait = strstr(inside->str, " as ");
    if (trait)
        *trait = '\0';
    const char *path_end = g_strrstr(inside->str, "::");
    g_string_append(outline, path_end ? path_end + 2 : inside->str);
    return closing + 1;
}

char *hs_shorten_name(const char *name)
{
    size_t length = strlen(name);
    if (length <= SHORT_ENOUGH || !strstr(name, "::"))
        return g_strdup(name);
    GString *outline = g_string_new(NULL);
    append_outline(outline, append_rust_type(outline, name), name + length);
    return g_string_free(outline, FALSE);
}
