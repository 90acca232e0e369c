#include "exporter/launch/runtime_flags/command.h"

#include <glib.h>

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

bool hs_command_mentions(const struct hs_command *command, const char *pattern, const char *const *variables)
{
    for (; variables && *variables; variables++)
        if (matches(pattern, g_getenv(*variables)))
            return true;
    return matches(pattern, command->text);
}

void hs_prepend_flags(const char *variable, const char *flags)
{
    g_autofree char *joined = g_strjoin(" ", flags, g_getenv(variable), NULL);
    g_setenv(variable, joined, true);
}
