#include "exporter/render/flamegraph.h"

#include <string.h>

#include "exporter/analysis/coverage.h"
#include "exporter/analysis/diff.h"
#include "exporter/render/assets.h"
#include "exporter/render/caption.h"
#include "exporter/render/markup.h"
#include "exporter/render/payload.h"
#include "exporter/render/still.h"

bool hs_flamegraph_format_of(const char *path, enum hs_flamegraph_format *format)
{
    const char *extension = strrchr(path, '.');
    if (!extension)
        return false;
    *format = g_ascii_strcasecmp(extension, ".svg") == 0 ? HS_FLAMEGRAPH_SVG : HS_FLAMEGRAPH_HTML;
    return *format == HS_FLAMEGRAPH_SVG || g_ascii_strcasecmp(extension, ".html") == 0 ||
           g_ascii_strcasecmp(extension, ".htm") == 0;
}

/* From here on, `old` is NULL unless it is a diff. */
static char *make_title(const struct hs_profile *old, const struct hs_profile *new)
{
    const char *name = hs_profile_fact(new, "name");
    if (old)
        return name ? g_strconcat(name, ": what changed", NULL) : g_strdup("What changed");
    if (name && g_strcmp0(hs_profile_fact(new, "view"), "mmap") == 0)
        return g_strconcat(name, ": direct mappings", NULL);
    return g_strdup(name ? name : "Flame graph");
}

static char *make_subtitle(const struct hs_profile *old, const struct hs_profile *new)
{
    g_autofree char *after = hs_caption_profile(new);
    g_autofree char *before = old ? hs_caption_profile(old) : NULL;
    if (!before)
        return g_steal_pointer(&after);
    const char *comma = strchr(after, ',');
    size_t repeated =
        comma && strncmp(before, after, (size_t)(comma - after) + 1) == 0 ? (size_t)(comma - after) + 2 : 0;
    return *before && *after ? g_strconcat(before, " → ", after + repeated, NULL) : g_strdup("");
}

/* Takes over `line`, and drops it if it is empty or there already. */
static void add_line(GPtrArray *lines, char *line)
{
    if (*line && !g_ptr_array_find_with_equal_func(lines, line, g_str_equal, NULL))
        g_ptr_array_add(lines, line);
    else
        g_free(line);
}

/* Without the folders that they share. */
static char *name_sources(const char *old, const char *new)
{
    size_t shared = 0;
    for (size_t i = 0; old[i] && old[i] == new[i]; i++)
        shared = old[i] == '/' && !strstr(old, "://") ? i + 1 : shared;
    return g_strconcat(old + shared, " → ", new + shared, NULL);
}

static GPtrArray *make_remarks(const struct hs_profile *old, const struct hs_profile *new,
                               const struct hs_flamegraph_options *options)
{
    GPtrArray *remarks = g_ptr_array_new_with_free_func(g_free);
    if (options->old_source)
        add_line(remarks, name_sources(options->old_source, options->new_source));
    add_line(remarks, options->subtitle ? g_strdup(options->subtitle) : make_subtitle(old, new));
    return remarks;
}

static char *describe_filter(const struct hs_filter *filter)
{
    GString *text = g_string_new("Only the stacks that pass");
    if (filter->heap)
        g_string_append_printf(text, " --heap %s", filter->heap);
    if (filter->focus)
        g_string_append_printf(text, " --focus %s", g_regex_get_pattern(filter->focus));
    if (filter->ignore)
        g_string_append_printf(text, " --ignore %s", g_regex_get_pattern(filter->ignore));
    return g_string_free(g_string_append(text, " are drawn."), false);
}

static char *describe_lone_types(const struct hs_profile *profile, const char *side, const struct hs_profile *other)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (uint32_t i = 0; i < profile->type_count; i++)
        if (hs_diff_find_type(other, &profile->types[i]) == HS_NONE)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", profile->types[i].name);
    return names->len ? g_strdup_printf("Not compared, since only the %s profile has it: %s.", side, names->str)
                      : g_strdup("");
}

static GPtrArray *make_notes(const struct hs_profile *old, const struct hs_profile *new, const struct hs_filter *filter)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    g_autofree char **caveats = old ? hs_diff_caveats(old, new) : hs_profile_caveats(new);
    for (char **caveat = caveats; *caveat; caveat++)
        add_line(notes, *caveat);
    if (old) {
        add_line(notes, describe_lone_types(old, "old", new));
        add_line(notes, describe_lone_types(new, "new", old));
    }
    if (hs_filter_is_set(filter))
        add_line(notes, describe_filter(filter));
    return notes;
}

static GString *draw(const struct hs_profile *old, const struct hs_profile *new,
                     const struct hs_flamegraph_options *options)
{
    g_autoptr(hs_graph) graph = old ? hs_graph_new_shared(old, new) : hs_graph_new(new);
    graph->shows_holders = options->shows_holders;
    if (old)
        hs_graph_add_moment(graph, old);
    hs_graph_add_moment(graph, new);
    hs_graph_finish(graph);
    g_autofree char *title = options->title ? g_strdup(options->title) : make_title(old, new);
    g_autoptr(GPtrArray) remarks = make_remarks(old, new, options);
    g_autoptr(GPtrArray) notes = make_notes(old, new, options->filter);

    GString *page = g_string_new(NULL);
    if (options->format == HS_FLAMEGRAPH_SVG) {
        hs_still_open(page, graph, title, remarks, notes);
    } else {
        hs_markup_open_page(page, title, "");
        hs_markup(page, "<noscript>This page needs JavaScript. An .svg flame graph reads well without.</noscript>\n");
    }
    hs_markup_json(page, "page",
                   json_pack("{so so so sb}", "title", hs_markup_string(title), "remarks", hs_markup_strings(remarks),
                             "notes", hs_markup_strings(notes), "isDiff", old != NULL));
    hs_payload_append(page, "graph", graph);
    if (options->format == HS_FLAMEGRAPH_SVG)
        g_string_append_printf(page, "<script><![CDATA[\n%s%s]]></script>\n</svg>\n", hs_viewer_script,
                               hs_flamegraph_script);
    else
        hs_markup_close_page(page, hs_flamegraph_script);
    return page;
}

GString *hs_flamegraph(const struct hs_profile *profile, const struct hs_flamegraph_options *options)
{
    return draw(NULL, profile, options);
}

GString *hs_flamegraph_diff(const struct hs_profile *old, const struct hs_profile *new,
                            const struct hs_flamegraph_options *options)
{
    return draw(old, new, options);
}
