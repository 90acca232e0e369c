#include "exporter/render/report.h"

#include "exporter/base/text.h"
#include "exporter/render/assets.h"
#include "exporter/render/markup.h"
#include "exporter/render/payload.h"
#include "exporter/render/playback.h"
#include "exporter/render/sections.h"
#include "exporter/store/history.h"

/* NULL if there are none. A report is still of use without them, so a fault is only told. */
static struct hs_playback *read_mappings(const struct hs_verdict *verdict, const struct hs_filter *filter)
{
    struct hs_filter mappings = {"mmap", filter ? filter->focus : NULL, filter ? filter->ignore : NULL};
    g_autoptr(GError) error = NULL;
    g_autoptr(hs_playback) recording =
        verdict->principal->files[HS_VIEW_MAPPINGS]->len ? hs_playback_read(verdict, &mappings, &error) : NULL;
    if (error)
        hs_say("%s", error->message);
    return recording && json_array_size(json_object_get(recording->summary, "sites")) ? g_steal_pointer(&recording)
                                                                                      : NULL;
}

/* `name` is "heaps" or "mappings". */
static void append_recording(GString *page, const char *name, const struct hs_playback *recording)
{
    hs_markup(page, "<section data-recording=\"%s\">\n", name);
    hs_section_churn(page, recording->last);
    hs_markup(page, "</section>\n");
    hs_markup_json(page, name, json_incref(recording->summary));
    hs_payload_append(page, name, recording->graph);
}

GString *hs_report(const char *folder, const struct hs_filter *filter, const struct hs_scope *scope, GError **error)
{
    bool only_mappings = hs_filter_wants_mappings(filter);
    /* The recording that is read next names any damaged files, so the verdict does not. */
    hs_progress("judging", 0, 1);
    g_autoptr(hs_verdict) verdict = hs_verdict_of_folder(folder, filter, scope, true, error);
    hs_progress("judging", 1, 1);
    g_autoptr(hs_playback) recording = verdict ? hs_playback_read(verdict, filter, error) : NULL;
    if (!recording)
        return NULL;
    g_autoptr(hs_playback) mappings = filter && filter->heap ? NULL : read_mappings(verdict, filter);

    const char *name = hs_profile_fact(recording->last, "name");
    g_autofree char *title = name ? g_strconcat(name, ": heap report", NULL) : g_strdup("Heap report");
    GString *page = g_string_new(NULL);
    hs_markup_open_page(page, title, hs_report_styles);
    hs_markup(page, "<main class=\"page report\">\n");
    hs_section_header(page, title, recording->last, filter);
    hs_section_verdict(page, verdict);
    hs_markup(page,
              "<div id=\"explorer\"><noscript><p class=\"note\">The timeline and the flame graphs need JavaScript."
              "</p></noscript></div>\n");
    append_recording(page, only_mappings ? "mappings" : "heaps", recording);
    if (mappings)
        append_recording(page, "mappings", mappings);
    hs_markup(page, "<footer class=\"faint\">Made by heapsip %s. Sizes are estimates from samples.</footer>\n</main>\n",
              HS_VERSION);
    hs_markup_close_page(page, hs_report_script);
    return page;
}
