#include "exporter/render/markup.h"

#include <stdbool.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/render/assets.h"

enum { LONGEST_TEXT_NODE = 1 << 20 }; /* libxml2 refuses one of over 10 MB */

static void append_text(GString *page, const char *text)
{
    g_autofree char *printable = hs_printable(text);
    g_autofree char *markup = g_markup_escape_text(printable, -1);
    g_autoptr(GString) allowed = g_string_new(markup);
    /* XML has no way to write these two. */
    g_string_replace(allowed, "\ufffe", "\\ufffe", 0);
    g_string_replace(allowed, "\uffff", "\\uffff", 0);
    g_string_append_len(page, allowed->str, (gssize)allowed->len);
}

void hs_markup(GString *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%' || *++at == '%')
            g_string_append_c(page, *at);
        else if (*at == 's')
            append_text(page, va_arg(arguments, const char *));
        else if (*at == 'u')
            g_string_append_printf(page, "%u", va_arg(arguments, unsigned));
        else if (*at == 'g')
            g_string_append_printf(page, "%.1f", va_arg(arguments, double));
        else
            g_assert_not_reached();
    }
    va_end(arguments);
}

void hs_markup_prose(GString *page, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "`", -1);
    guint count = g_strv_length(parts);
    for (guint i = 0; i < count; i++)
        hs_markup(page, i % 2 == 0 ? "%s" : i + 1 < count ? "<code>%s</code>" : "`%s", parts[i]);
}

json_t *hs_markup_string(const char *text)
{
    const char *rest = text;
    while (g_ascii_isprint(*rest))
        rest++;
    g_autofree char *printable = *rest ? hs_printable(text) : NULL; /* most of many names are plain */
    return json_string_nocheck(printable ? printable : text);
}

json_t *hs_markup_strings(const GPtrArray *texts)
{
    json_t *list = json_array();
    for (guint i = 0; i < texts->len; i++)
        json_array_append_new(list, hs_markup_string(texts->pdata[i]));
    return list;
}

/* `text` is ASCII without markup, so it may be cut anywhere. Browsers parse XML's CDATA faster than its plain text. */
static void append_data(GString *page, const char *name, const char *text, size_t size)
{
    bool is_xml = strncmp(page->str, "<?xml", 5) == 0;
    for (size_t done = 0; done < size; done += LONGEST_TEXT_NODE) {
        hs_markup(page, "<script type=\"text/plain\" data-name=\"%s\">", name);
        g_string_append(page, is_xml ? "<![CDATA[" : "");
        g_string_append_len(page, text + done, (gssize)MIN(size - done, LONGEST_TEXT_NODE));
        g_string_append(page, is_xml ? "]]></script>\n" : "</script>\n");
    }
}

/* These characters occur only inside strings, where an escape means the same. */
static int append_json(const char *text, size_t size, void *result)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<' || text[i] == '>' || text[i] == '&')
            g_string_append(result, text[i] == '<' ? "\\u003c" : text[i] == '>' ? "\\u003e" : "\\u0026");
        else
            g_string_append_c(result, text[i]);
    }
    return 0;
}

void hs_markup_json(GString *page, const char *name, json_t *value)
{
    g_autoptr(GString) text = g_string_new(NULL);
    json_dump_callback(value, append_json, text, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(value);
    append_data(page, name, text->str, text->len);
}

void hs_markup_bytes(GString *page, const char *name, const GString *bytes)
{
    g_autofree char *text = g_base64_encode((const guchar *)bytes->str, bytes->len);
    append_data(page, name, text, strlen(text));
}

void hs_markup_open_page(GString *page, const char *title, const char *more_styles)
{
    hs_markup(page,
              "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
              "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
              "<link rel=\"icon\" href=\"data:,\">\n<title>%s</title>\n",
              title);
    g_string_append_printf(page, "<style>\n%s%s</style>\n</head>\n<body>\n", hs_viewer_styles, more_styles);
}

void hs_markup_close_page(GString *page, const char *script)
{
    g_string_append_printf(page, "<script>\n%s%s</script>\n</body>\n</html>\n", hs_viewer_script, script);
}
