/* The options that the reading commands share, and the input and output that they steer. */
#ifndef HS_TOOLS_READING_H
#define HS_TOOLS_READING_H

#include <jansson.h>

#include "exporter/profile/filter.h"
#include "tools/command.h"

/* What the user gave; NULL or false where nothing. A bad --focus or --ignore is refused while options are read. */
extern struct hs_reading {
    struct hs_filter filter;
    char *type;
    gboolean json;
    char *output;
    guint limit;
} hs_reading;

/* --type, --heap, --focus, --ignore */
extern const GOptionEntry hs_selection_options[];
/* --symbols, which the table above includes */
extern const GOptionEntry hs_symbols_options[];
/* --json */
extern const GOptionEntry hs_json_options[];
/* -o, --output */
extern const GOptionEntry hs_output_options[];

/* --own and --skip, which hs_selection_options has too */
#define HS_OWN_OPTION \
    { \
        "own", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, hs_read_site_rule, \
            "Code whose function, file or module matches is yours, and can be a site", "RE" \
    }
#define HS_SKIP_OPTION \
    { \
        "skip", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, hs_read_site_rule, \
            "Such code is never a site; its caller is", "RE" \
    }
gboolean hs_read_site_rule(const char *option, const char *value, gpointer unused, GError **error);

/* -n, --limit: an entry for the table of a command that prints rows */
#define HS_LIMIT_OPTION \
    { \
        "limit", 'n', 0, G_OPTION_ARG_CALLBACK, hs_read_limit, "Show N rows of the table (20), or 0 for all", "N" \
    }
gboolean hs_read_limit(const char *option, const char *value, gpointer unused, GError **error);
uint32_t hs_rows_to_show(uint32_t count);
/* Says how many of `count` rows were not shown, if any. */
void hs_append_rows_left(GString *text, uint32_t count);

/* Comes between the options and the work. For a command that takes --symbols, and no other, it turns on the search for
 * missing names. `words` is the command line as given, from the command's name. */
bool hs_reading_start(const struct hs_command *command, char **words, GError **error);

/* Reads a SOURCE and selects from it. Unless `name` is NULL it gets what was read, fit to show to people (g_free). */
struct hs_profile *hs_read_source(const char *source, char **name, GError **error);

/* Adds missing names, removes the rows that the filter excludes, and makes --type the profile's `default_type`. */
bool hs_select(struct hs_profile *profile, const char *name, GError **error);

/* Whether -o names a flame graph or a profile, by its extension. */
bool hs_output_is_picture(void);
bool hs_output_is_profile(void);
/* Writes the profile to -o as one of those. */
bool hs_output_profile(const struct hs_profile *profile, GError **error);

/* Whether to answer in JSON: --json, or -o FILE.json. */
bool hs_output_is_json(void);
/* Gives a usage error unless -o is absent, a table (.txt, .json, `-`) or, `with_profiles`, a picture or profile. */
bool hs_check_output(bool with_profiles, GError **error);
/* These write to -o, unless that is absent, a picture or a profile: then to standard output. The second takes over
 * `value`. */
bool hs_output_text(const GString *text, GError **error);
bool hs_output_json(json_t *value, GError **error);

/* For any bytes, such as a path. */
json_t *hs_json_text(const char *text);
/* An array of the NULL-terminated `texts`. */
json_t *hs_json_texts(const char *const *texts);
/* Appends a line whose text is made printable. */
void hs_append_line(GString *text, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
