#include "exporter/ledger/command.h"

#include <glib.h>
#include <string.h>

#include "exporter/http/url.h"

#define CUT "…" /* ends a line that the ledger had no room for */
#define SECRET "(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|key|auth(?:orization)?|cookie|dsn)s?"
/* The rest of such a name. One that ends in `-file`, say, only tells where the secret is. */
#define REST "(?:[-_.](?!(?:file|path|dir)\\b)[a-z0-9]+){0,4}"
/* It may be one word among others in an argument, as with `sh -c`, a query or a connection string. */
#define INNER_VALUE "(?:'[^'\\x1f]*'|\"[^\"\\x1f]*\"|[^\\s\\x1f&;]+)"

/* Each matches the value alone. */
static const char *const patterns[] = {
    "(?:^|\\x1f)[\\w.-]*" SECRET REST "(?:=|: )\\K[^\\x1f]+",      /* --db-password=VALUE */
    "\\x1f-(?!-?no-)[\\w.-]*" SECRET "\\x1f\\K[^-\\x1f][^\\x1f]*", /* --token VALUE */
    SECRET REST "=\\K" INNER_VALUE,
    "\\s-(?!-?no-)[\\w.-]*" SECRET " +\\K(?!-)" INNER_VALUE,
};

char *hs_mask_arguments(const char *arguments)
{
    const char *mark = g_str_has_suffix(arguments, CUT) ? CUT : "";
    g_autofree char *whole = g_strndup(arguments, strlen(arguments) - strlen(mark));
    g_autofree char *masked = hs_hide_credentials(whole);
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
        g_autoptr(GRegex) secret = g_regex_new(patterns[i], G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
        g_autofree char *before = masked;
        masked = g_regex_replace_literal(secret, before, -1, 0, "***", 0, NULL) ?: g_strdup("");
    }
    return g_strconcat(masked, mark, NULL);
}

char *hs_quote_arguments(const char *arguments)
{
    g_autofree char *masked = hs_mask_arguments(arguments);
    g_auto(GStrv) words = g_strsplit(masked, "\x1f", -1);
    for (char **word = words; *word; word++) {
        g_autofree char *plain = *word;
        *word = !*plain || strpbrk(plain, " \t\n'\"\\#") ? g_shell_quote(plain) : g_steal_pointer(&plain);
    }
    return g_strjoinv(" ", words);
}

char *hs_mask_command(const char *command)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL))
        return hs_mask_arguments(command);
    g_autofree char *arguments = g_strjoinv("\x1f", words), *masked = hs_mask_arguments(arguments);
    return strcmp(masked, arguments) == 0 ? g_strdup(command) : hs_quote_arguments(arguments);
}
