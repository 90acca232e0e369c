/* Appends to a document that is HTML or XML. All text that is not ours goes through here. */
#ifndef HS_RENDER_MARKUP_H
#define HS_RENDER_MARKUP_H

#include <glib.h>
#include <jansson.h>

/* Like printf, with %s, %u and %g (one decimal place) alone. The format is markup; a string becomes text, fit for an
 * element or a quoted attribute, in which control characters are visible escapes. */
void hs_markup(GString *page, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Sentences of ours, in which backticks stand around code. */
void hs_markup_prose(GString *page, const char *text);

/* A JSON string with visible escapes for control characters. */
json_t *hs_markup_string(const char *text);
json_t *hs_markup_strings(const GPtrArray *texts);

/* Data for the page's script, which finds it by `name`. The first takes over the reference to `value`. */
void hs_markup_json(GString *page, const char *name, json_t *value);
void hs_markup_bytes(GString *page, const char *name, const GString *bytes);

/* All of an HTML page up to and including <body>, with the viewer's styles and then `more_styles`. */
void hs_markup_open_page(GString *page, const char *title, const char *more_styles);
/* The viewer's script, then `script`, and the end of the page. */
void hs_markup_close_page(GString *page, const char *script);

#endif
