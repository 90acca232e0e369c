#include "tools/reading.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "exporter/analysis/site/origin.h"
#include "exporter/base/text.h"
#include "exporter/formats/save.h"
#include "exporter/http/url.h"
#include "exporter/render/flamegraph.h"
#include "exporter/store/history.h"
#include "exporter/store/source.h"
#include "exporter/symbols/later.h"

struct hs_reading hs_reading = {.limit = 20};

/* An option that is repeated matches any of its values. */
static bool extend_pattern(GRegex **pattern, const char *option, const char *value, GError **error)
{
    g_autofree char *both = *pattern ? g_strdup_printf("(?:%s)|(?:%s)", g_regex_get_pattern(*pattern), value) : NULL;
    g_clear_pointer(pattern, g_regex_unref);
    *pattern = g_regex_new(both ? both : value, 0, 0, error);
    g_prefix_error(error, "%s: ", option);
    return *pattern != NULL;
}

static char **symbol_folders;

#define SYMBOLS_OPTION \
    { \
        "symbols", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &symbol_folders, \
            "Take missing names from the binaries and debug files below DIR (HEAPSIP_SYMBOLS)", "DIR" \
    }

const GOptionEntry hs_symbols_options[] = {SYMBOLS_OPTION, {0}};

static gboolean read_pattern(const char *option, const char *value, gpointer unused G_GNUC_UNUSED, GError **error)
{
    struct hs_filter *filter = &hs_reading.filter;
    return extend_pattern(strcmp(option, "--focus") == 0 ? &filter->focus : &filter->ignore, option, value, error);
}

gboolean hs_read_site_rule(const char *option, const char *value, gpointer unused G_GNUC_UNUSED, GError **error)
{
    static GRegex *own, *skip;
    bool is_valid = extend_pattern(strcmp(option, "--own") == 0 ? &own : &skip, option, value, error);
    hs_set_site_rules(own, skip);
    return is_valid;
}

const GOptionEntry hs_selection_options[] = {
    {"type", 0, 0, G_OPTION_ARG_FILENAME, &hs_reading.type,
     "What to count: inuse_space (the default), inuse_objects, alloc_space or alloc_objects", "TYPE"},
    {"heap", 0, 0, G_OPTION_ARG_FILENAME, &hs_reading.filter.heap, "Only this heap: malloc, gc, mmap, ...", "NAME"},
    {"focus", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, read_pattern,
     "Only stacks with a function, file or module that matches", "RE"},
    {"ignore", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, read_pattern, "Leave out such stacks", "RE"},
    SYMBOLS_OPTION,
    HS_OWN_OPTION,
    HS_SKIP_OPTION,
    {0},
};

const GOptionEntry hs_json_options[] = {
    {"json", 0, 0, G_OPTION_ARG_NONE, &hs_reading.json, "Print JSON, with all rows", NULL},
    {0},
};

const GOptionEntry hs_output_options[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &hs_reading.output, "Write to FILE; its extension picks the format",
     "FILE"},
    {0},
};

static bool takes_symbols(const struct hs_command *command)
{
    for (size_t i = 0; i < G_N_ELEMENTS(command->options); i++)
        if (command->options[i] == hs_selection_options || command->options[i] == hs_symbols_options)
            return true;
    return false;
}

/* As it can be typed again, but for credentials. */
static char *command_line(char **words)
{
    GString *line = g_string_new("heapsip");
    for (; *words; words++) {
        g_autofree char *word = hs_hide_credentials(*words), *quoted = g_shell_quote(word);
        g_string_append_printf(line, " %s",
                               g_regex_match_simple("^[\\w%+,./:=@-]+\\z", word, G_REGEX_RAW, 0) ? word : quoted);
    }
    return g_string_free(line, false);
}

bool hs_reading_start(const struct hs_command *command, char **words, GError **error)
{
    if (!takes_symbols(command))
        return true;
    g_auto(GStrv) from_variable = g_strsplit(g_getenv("HEAPSIP_SYMBOLS") ?: "", ":", -1);
    char **folders = symbol_folders ?: from_variable;
    for (char **folder = folders; *folder; folder++)
        if (**folder && access(*folder, R_OK) != 0)
            return hs_fail(error, "%s %s: %s", symbol_folders ? "--symbols" : "HEAPSIP_SYMBOLS has", *folder,
                           g_strerror(errno));
    g_autofree char *line = command_line(words);
    hs_naming_start((const char *const *)folders, line);
    return true;
}

gboolean hs_read_limit(const char *option, const char *value, gpointer unused G_GNUC_UNUSED, GError **error)
{
    guint64 limit;
    if (!g_ascii_string_to_unsigned(value, 10, 0, G_MAXUINT, &limit, NULL))
        return hs_fail_usage(error, "%s %s: expected a number of rows", option, value);
    hs_reading.limit = (guint)limit;
    return true;
}

uint32_t hs_rows_to_show(uint32_t count)
{
    return hs_reading.limit ? MIN(hs_reading.limit, count) : count;
}

void hs_append_rows_left(GString *text, uint32_t count)
{
    if (hs_rows_to_show(count) < count)
        hs_append_line(text, "and %u more; --limit 0 shows all", count - hs_rows_to_show(count));
}

static bool select_type(struct hs_profile *profile, const char *name, GError **error)
{
    if (!hs_reading.type)
        return true;
    g_autofree char *wanted = g_strdelimit(g_strdup(hs_reading.type), "-", '_');
    uint32_t type = MIN(hs_profile_find_type(profile, hs_reading.type), hs_profile_find_type(profile, wanted));
    if (type != HS_NONE) {
        profile->default_type = type;
        return true;
    }
    g_autoptr(GString) known = g_string_new(NULL);
    for (uint32_t i = 0; i < profile->type_count; i++)
        g_string_append_printf(known, "%s%s", i ? ", " : "", profile->types[i].name);
    return hs_fail(error, "%s: has no sample type `%s`, only %s", name, hs_reading.type, known->str);
}

static GString *list_heaps(const struct hs_profile *profile)
{
    GString *list = g_string_new(NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < profile->sample_count; i++)
        if (g_hash_table_add(seen, (gpointer)profile->samples[i].heap))
            g_string_append_printf(list, "%s%s", list->len ? ", " : "", hs_sample_heap(&profile->samples[i]));
    return list;
}

bool hs_select(struct hs_profile *profile, const char *name, GError **error)
{
    if (!select_type(profile, name, error))
        return false;
    hs_name_later(profile);
    if (!hs_filter_is_set(&hs_reading.filter) || profile->sample_count == 0)
        return true;
    g_autoptr(GString) heaps = list_heaps(profile);
    hs_profile_filter(profile, &hs_reading.filter);
    if (profile->sample_count == 0)
        hs_say("%s: no stack passes the filter; its heaps are: %s", name, heaps->str);
    return true;
}

struct hs_profile *hs_read_source(const char *source, char **name, GError **error)
{
    g_autofree char *chosen = NULL;
    g_autoptr(hs_profile) profile =
        hs_source_read(source, hs_filter_wants_mappings(&hs_reading.filter), &chosen, error);
    if (!profile || !hs_select(profile, chosen, error))
        return NULL;
    if (name)
        *name = g_steal_pointer(&chosen);
    return g_steal_pointer(&profile);
}

bool hs_output_is_picture(void)
{
    enum hs_flamegraph_format format;
    return hs_reading.output && hs_flamegraph_format_of(hs_reading.output, &format);
}

bool hs_output_is_profile(void)
{
    return hs_reading.output && hs_check_profile_extension(hs_reading.output, NULL);
}

bool hs_output_profile(const struct hs_profile *profile, GError **error)
{
    struct hs_flamegraph_options options = {.filter = &hs_reading.filter};
    if (!hs_flamegraph_format_of(hs_reading.output, &options.format))
        return hs_save_profile(profile, profile->default_type, hs_reading.output, error);
    g_autoptr(GString) picture = hs_flamegraph(profile, &options);
    return hs_save_bytes(hs_reading.output, picture->str, picture->len, error);
}

static const char *table_path(void)
{
    return !hs_reading.output || hs_output_is_picture() || hs_output_is_profile() ? "-" : hs_reading.output;
}

bool hs_output_is_json(void)
{
    return hs_reading.json || hs_has_extension(table_path(), ".json");
}

bool hs_check_output(bool with_profiles, GError **error)
{
    if (!hs_reading.output)
        return true;
    g_autofree char *name = g_path_get_basename(hs_reading.output);
    bool is_table = !strchr(name, '.') || hs_has_extension(name, ".txt") || hs_has_extension(name, ".json");
    if (hs_output_is_picture() || hs_output_is_profile() ? with_profiles : is_table)
        return true;
    g_autofree char *profiles = hs_profile_extensions(), *others = g_strdup_printf(".svg, .html, %s, ", profiles);
    return hs_fail_usage(error, "%s: the name must end in %s.json or .txt", hs_reading.output,
                         with_profiles ? others : "");
}

bool hs_output_text(const GString *text, GError **error)
{
    return hs_save_bytes(table_path(), text->str, text->len, error);
}

static int append_json(const char *piece, size_t size, void *text)
{
    g_string_append_len(text, piece, (gssize)size);
    return 0;
}

bool hs_output_json(json_t *value, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    json_dump_callback(value, append_json, text, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    json_decref(value);
    return hs_output_text(g_string_append_c(text, '\n'), error);
}

json_t *hs_json_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string_nocheck(valid);
}

json_t *hs_json_texts(const char *const *texts)
{
    json_t *array = json_array();
    for (; *texts; texts++)
        json_array_append_new(array, hs_json_text(*texts));
    return array;
}

void hs_append_line(GString *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = hs_printable(line);
    g_string_append_c(g_string_append(text, printable), '\n');
}
