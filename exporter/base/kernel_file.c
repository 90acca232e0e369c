#include "exporter/base/kernel_file.h"

#include <string.h>

char *hs_kernel_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

const char *hs_kernel_field(const char *text, const char *key)
{
    const char *line = text;
    for (; !g_str_has_prefix(line, key); line++)
        if (!(line = strchr(line, '\n')))
            return NULL;
    line += strlen(key);
    return line + strspn(line, " \t");
}

uint64_t hs_kernel_number(const char *text, const char *key, uint64_t absent)
{
    const char *field = hs_kernel_field(text, key);
    return field && g_ascii_isdigit(*field) ? g_ascii_strtoull(field, NULL, 10) : absent;
}
