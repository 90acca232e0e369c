#include "exporter/formats/lines.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *hs_next_line(struct hs_lines *lines)
{
    while (*lines->rest) {
        char *line = lines->rest, *end = line + strcspn(line, "\r\n");
        lines->rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        lines->number++;
        while (end > line && g_ascii_isspace(end[-1]))
            end--;
        *end = '\0';
        /* On any line, since files get joined. */
        if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            line += strlen(BYTE_ORDER_MARK);
        if (*line && !(line[0] == '#' && (!line[1] || g_ascii_isspace(line[1]))))
            return line;
    }
    return NULL;
}

bool hs_take_text(const char **text, const char *wanted)
{
    const char *start = *text + strspn(*text, " \t");
    if (g_ascii_strncasecmp(start, wanted, strlen(wanted)) != 0)
        return false;
    *text = start + strlen(wanted);
    return true;
}

bool hs_take_number(const char **text, int base, uint64_t *number)
{
    const char *start = *text + strspn(*text, " \t");
    char *end;
    errno = 0;
    *number = strtoull(start, &end, base);
    if (!g_ascii_isxdigit(*start) || end == start || errno || (base == 10 && *number > INT64_MAX))
        return false;
    *text = end;
    return true;
}
