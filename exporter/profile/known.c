/* A list begins at its heading, `[title]`, and has an entry on each line, then ` # ` and the reason for it.
 * An entry is a whole text, a prefix that ends in `*`, or `~` and a regular expression that may match anywhere. */
#include "exporter/profile/known.h"

#include <glib.h>
#include <string.h>

enum { LONGEST_WORD = 96 };

extern const char hs_known_text[];
__asm__(".pushsection .rodata\nhs_known_text:\n"
        ".incbin \"exporter/profile/known/allocators.txt\"\n"
        ".incbin \"exporter/profile/known/runtimes.txt\"\n"
        ".incbin \"exporter/profile/known/libraries.txt\"\n"
        ".byte 0\n.popsection\n");

static const char *const headings[HS_LIST_COUNT] = {
    [HS_ALLOCATOR_ENTRIES] = "[allocator entries]",
    [HS_ALLOCATOR_ENTRY_MODULES] = "[allocator entry modules]",
    [HS_ALLOCATOR_MODULES] = "[allocator modules]",
    [HS_ALLOCATOR_NAMES] = "[allocator names]",
    [HS_ALLOCATOR_METHODS] = "[allocator methods]",
    [HS_ALLOCATOR_WRAPPERS] = "[allocator wrappers]",
    [HS_ALLOCATING_NAMES] = "[allocating names]",
    [HS_MAPPING_BINDINGS] = "[mapping bindings]",
    [HS_RUNTIME_MODULES] = "[runtime modules]",
    [HS_RUNTIME_FILES] = "[runtime files]",
    [HS_SCRIPT_FILES] = "[script files]",
    [HS_RUNTIME_NAMES] = "[runtime names]",
    [HS_RUST_CRATES] = "[Rust crates]",
    [HS_CRYSTAL_TYPES] = "[Crystal types]",
    [HS_ERLANG_MODULES] = "[Erlang modules]",
    [HS_ELIXIR_MODULES] = "[Elixir modules]",
    [HS_GO_PACKAGES] = "[Go packages]",
    [HS_LIBRARY_MODULES] = "[library modules]",
    [HS_LIBRARY_FILES] = "[library files]",
    [HS_PACKAGE_FOLDERS] = "[package folders]",
    [HS_LAUNCHER_FILES] = "[launcher files]",
    [HS_LAUNCHER_NAMES] = "[launcher names]",
    [HS_INSTALLED_PROGRAMS] = "[installed programs]",
    [HS_COMMON_PACKAGES] = "[common packages]",
};

struct list {
    GHashTable *whole;
    GSList *prefixes[256]; /* by first byte */
    GRegex *patterns;      /* all as one, or NULL */
};

static void add_entry(struct list *list, GString *patterns, char *entry)
{
    if (*entry == '~') {
        g_string_append_printf(patterns, "%s(?:%s)", patterns->len ? "|" : "", entry + 1);
    } else if (g_str_has_suffix(entry, "*")) {
        GSList **prefixes = &list->prefixes[(guchar)*entry];
        *prefixes = g_slist_prepend(*prefixes, g_strndup(entry, strlen(entry) - 1));
    } else if (*entry) {
        g_hash_table_add(list->whole, g_strdup(entry));
    }
}

static struct list *read_list(const char *heading)
{
    const char *start = strstr(hs_known_text, heading) + strlen(heading);
    const char *end = strstr(start, "\n[");
    g_autofree char *text = g_strndup(start, end ? (size_t)(end - start) : strlen(start));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    struct list *list = g_new0(struct list, 1);
    list->whole = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) patterns = g_string_new(NULL);
    for (char **line = lines; *line; line++) {
        char *reason = **line == '#' ? *line : strstr(*line, " # ");
        if (reason)
            *reason = '\0';
        add_entry(list, patterns, g_strchomp(*line));
    }
    list->patterns = patterns->len ? g_regex_new(patterns->str, G_REGEX_RAW, 0, NULL) : NULL;
    g_assert(list->patterns || !patterns->len);
    return list;
}

static const struct list *find_list(enum hs_list which)
{
    static struct list *lists[HS_LIST_COUNT];
    if (g_once_init_enter(&lists[which]))
        g_once_init_leave(&lists[which], read_list(headings[which]));
    return lists[which];
}

/* No path is longer than PATH_MAX, and the limit bounds the time that a pattern can take. */
static bool matches(const struct list *list, const char *text, GMatchInfo **match)
{
    return list->patterns && strnlen(text, PATH_MAX) < PATH_MAX && g_regex_match(list->patterns, text, 0, match);
}

bool hs_is_listed(enum hs_list which, const char *text)
{
    const struct list *list = find_list(which);
    for (const GSList *prefix = list->prefixes[(guchar)*text]; prefix; prefix = prefix->next)
        if (g_str_has_prefix(text, prefix->data))
            return true;
    return g_hash_table_contains(list->whole, text) || matches(list, text, NULL);
}

char *hs_find_listed(enum hs_list list, const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;
    return matches(find_list(list), text, &match) ? g_match_info_fetch(match, 0) : NULL;
}

bool hs_starts_with_listed(enum hs_list list, const char *text, const char *stops)
{
    char word[LONGEST_WORD];
    g_strlcpy(word, text, MIN(strcspn(text, stops) + 1, sizeof word));
    return hs_is_listed(list, word);
}
