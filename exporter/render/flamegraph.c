#include "exporter/render/flamegraph.h"

#include <string.h>

#include "exporter/analysis/coverage.h"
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

/* In the two functions below and in draw, `old` is NULL unless it is a diff. */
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

static json_t *list_notes(const struct hs_profile *profile)
{
    g_auto(GStrv) notes = hs_profile_caveats(profile);
    json_t *list = json_array();
    for (char **note = notes; *note; note++)
        json_array_append_new(list, hs_markup_string(*note));
    return list;
}

static GString *draw(const struct hs_profile *old, const struct hs_profile *new,
                     const struct hs_flamegraph_options *options)
{
    g_autoptr(hs_graph) graph = hs_graph_new(new);
    graph->shows_holders = options->shows_holders;
    if (old)
        hs_graph_add_moment(graph, old);
    hs_graph_add_moment(graph, new);
    hs_graph_finish(graph);
    g_autofree char *title = options->title ? g_strdup(options->title) : make_title(old, new);
    g_autofree char *subtitle = options->subtitle ? g_strdup(options->subtitle) : make_subtitle(old, new);

    GString *page = g_string_new(NULL);
    if (options->format == HS_FLAMEGRAPH_SVG) {
        hs_still_open(page, graph, title, subtitle);
    } else {
        hs_markup_open_page(page, title, "");
        hs_markup(page, "<noscript>This page needs JavaScript. An .svg flame graph reads well without.</noscript>\n");
    }
    hs_markup_json(page, "page",
                   json_pack("{so so so sb}", "title", hs_markup_string(title), "subtitle", hs_markup_string(subtitle),
                             "notes", list_notes(new), "isDiff", old != NULL));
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
