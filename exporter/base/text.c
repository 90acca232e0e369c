#include "exporter/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* From 1 GB on, a tenth is too coarse to tell two rows or boxes apart, so `is_fine` adds a digit unless that is 0. */
static struct hs_short_text format_bytes(double bytes, bool is_fine)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    struct hs_short_text result;
    size_t unit = 0;
    for (; fabs(bytes) >= 999.95 && unit + 1 < G_N_ELEMENTS(units); unit++)
        bytes /= 1000;
    bool is_finer = is_fine && unit >= 3;
    int length = snprintf(result.text, sizeof result.text, "%.*f", is_finer ? 2 : unit > 0, bytes);
    length = MIN(length, (int)(sizeof result.text - sizeof " EB"));
    length -= is_finer && result.text[length - 1] == '0';
    snprintf(result.text + length, sizeof result.text - (size_t)length, " %s", units[unit]);
    return result;
}

struct hs_short_text hs_format_bytes(double bytes)
{
    return format_bytes(bytes, false);
}

struct hs_short_text hs_format_seconds(double seconds)
{
    static const struct {
        double from, size;
        const char *name;
    } units[] = {{2 * 86400, 86400, "days"}, {5400, 3600, "h"}, {120, 60, "min"}, {0.9995, 1, "s"}, {0, 1e-3, "ms"}};
    struct hs_short_text result;
    size_t unit = 0;
    while (fabs(seconds) < units[unit].from)
        unit++;
    snprintf(result.text, sizeof result.text, units[unit].from > 0 ? "%.1f %s" : "%.3g %s", seconds / units[unit].size,
             units[unit].name);
    return result;
}

struct hs_short_text hs_format_value(int64_t value, const char *unit)
{
    if (strcmp(unit, "bytes") == 0)
        return format_bytes((double)value, true);
    if (strcmp(unit, "nanoseconds") == 0)
        return hs_format_seconds((double)value / 1e9);
    struct hs_short_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64, value);
    return result;
}

char *hs_printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *result = g_string_sized_new(strlen(valid));
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        GUnicodeType type = g_unichar_type(character);
        if (type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT || type == G_UNICODE_LINE_SEPARATOR ||
            type == G_UNICODE_PARAGRAPH_SEPARATOR)
            g_string_append_printf(result, character < 0x100 ? "\\x%02x" : "\\u%04x", character);
        else
            g_string_append_unichar(result, character);
    }
    return g_string_free(result, false);
}

static void print_line(const char *line)
{
    fprintf(stderr, "heapsip: %s\n", line);
}

static void (*deliver_line)(const char *line) = print_line;

void hs_say_through(void (*deliver)(const char *line))
{
    deliver_line = deliver;
}

void hs_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = hs_printable(message);
    deliver_line(line);
}

void hs_progress(const char *what, uint64_t done, uint64_t total)
{
    static _Thread_local int shown = -1;
    int percent = done >= total ? 100 : (int)(100.0 * (double)done / (double)total);
    if (percent == shown)
        return;
    shown = percent;
    if (!isatty(STDERR_FILENO))
        return;
    fputs("\r\033[K", stderr);
    if (percent < 100)
        fprintf(stderr, "%s %d%%", what, percent);
}
