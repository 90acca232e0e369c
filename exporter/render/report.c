#include "exporter/render/report.h"

#include "exporter/base/text.h"
#include "exporter/render/assets.h"
#include "exporter/render/caption.h"
#include "exporter/render/markup.h"
#include "exporter/render/payload.h"
#include "exporter/render/processes.h"
#include "exporter/render/sections.h"

/* A page that comes out larger is made again with fewer flame graphs. */
enum { LARGEST_PAGE = 9500000, MOST_ROWS = 240000, MOST_TRIES = 3 };

static const char *const view_names[HS_VIEW_COUNT] = {"heaps", "mappings"};

static void append_navigation(GString *page, const char *root)
{
    hs_markup(page,
              "<nav class=\"links\"><a href=\"%s\">All processes</a> <a href=\"%sreport\">report</a> "
              "<a href=\"%sflamegraph\">flame graph</a> <a href=\"%sdebug/pprof/heap\">heap</a> "
              "<a href=\"%sdebug/pprof/allocs\">allocs</a> <a href=\"%smetrics\">metrics</a></nav>\n",
              *root ? root : "./", root, root, root, root, root);
}

static GString *open_page(const char *title, const char *root, bool is_front)
{
    GString *page = g_string_new(NULL);
    hs_markup_open_page(page, title, hs_report_styles);
    hs_markup(page, "<main class=\"page report\"%s>\n", is_front && !*root ? " data-root" : "");
    if (root)
        append_navigation(page, root);
    hs_markup(page, "<header><div><h1>%s</h1>\n", title);
    return page;
}

static GString *close_page(GString *page)
{
    hs_markup(page, "<footer class=\"faint\">Made by heapsip %s. Sizes are estimates from samples.</footer>\n</main>\n",
              HS_VERSION);
    hs_markup_close_page(page, hs_report_script);
    return page;
}

static void describe_service(GString *page, const struct hs_verdict *verdict)
{
    double until = 0;
    unsigned ended = 0;
    for (uint32_t i = 0; i < verdict->process_count; i++) {
        until = MAX(until, verdict->processes[i].stored->until);
        ended += verdict->processes[i].stored->has_ended;
    }
    g_autofree char *last = hs_caption_time(hs_round(until * 1e9));
    hs_markup(page, "<p class=\"faint\">%u %s (%u ended), %s of history%s%s", verdict->process_count,
              verdict->process_count > 1 ? "processes" : "process", ended, hs_format_seconds(verdict->seconds).text,
              *last ? " up to " : "", last);
    if (*verdict->principal->command)
        hs_markup(page, " · <code>%s</code>", verdict->principal->command);
    hs_markup(page, "</p>\n");
}

/* Without a script, only the first process is shown. */
static void append_headings(GString *page, const struct hs_listing *listing)
{
    for (guint i = 0; i < listing->shown->len; i++) {
        const struct hs_listed *process = listing->shown->pdata[i];
        hs_markup(page, "<section data-process=\"%s\"%s>\n<h2 class=\"process\">%s %u ", process->key,
                  i ? " hidden" : "", process->judged->stored->name, (unsigned)process->judged->stored->pid);
        hs_markup_answer(page, process->judged);
        hs_markup(page, "</h2>\n");
        hs_section_process(page, listing, process);
        hs_markup(page, "</section>\n");
    }
}

static void append_details(GString *page, const struct hs_listing *listing)
{
    hs_markup(page,
              "<div id=\"explorer\"><noscript><p class=\"note\">The timeline and the flame graphs need JavaScript."
              "</p></noscript></div>\n");
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++) {
        for (guint i = 0; i < listing->shown->len; i++) {
            const struct hs_listed *process = listing->shown->pdata[i];
            const struct hs_playback *playback = process->views[view];
            if (!playback || !playback->churn->len)
                continue;
            hs_markup(page, "<section data-process=\"%s\" data-recording=\"%s\"%s>\n", process->key, view_names[view],
                      i || playback != hs_listed_view(process) ? " hidden" : "");
            g_string_append_printf(page, "%s</section>\n", playback->churn->str);
        }
        if (listing->graphs[view])
            hs_payload_append(page, view_names[view], listing->graphs[view]);
    }
}

static GString *make_page(const struct hs_listing *listing)
{
    const struct hs_report_options *options = listing->options;
    const struct hs_verdict *verdict = listing->verdict;
    bool is_service = verdict->process_count > 1 || options->only_lists;
    const char *name = (options->only ?: verdict->principal)->name;
    g_autofree char *title = *name ? g_strconcat(name, ": heap report", NULL) : g_strdup("Heap report");
    GString *page = open_page(title, options->root, options->only_lists);
    if (is_service)
        describe_service(page, verdict);
    else
        hs_section_process(page, listing, listing->all);
    hs_markup(page, "</div></header>\n");
    hs_section_limits(page, options);
    hs_section_verdict(page, listing);
    if (is_service && !options->only) {
        hs_markup(page, "<section id=\"service\">\n<div class=\"heading\"><h2>Processes</h2></div>\n");
        hs_section_process_table(page, listing);
        hs_markup(page, "</section>\n");
    }
    if (is_service && !options->only_lists)
        append_headings(page, listing);
    if (!options->only_lists)
        append_details(page, listing);
    hs_markup_json(page, "service", hs_listing_as_json(listing));
    return close_page(page);
}

/* Gives whether any history could be read. A file's maker also hears of the damage on stderr. */
static bool check_listing(const struct hs_listing *listing, bool quiet, GError **error)
{
    const char *fault = NULL;
    bool any = false;
    for (guint i = 0; i < listing->shown->len; i++) {
        const struct hs_listed *process = listing->shown->pdata[i];
        any |= hs_listed_view(process) != NULL;
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++) {
            for (guint j = 0; process->views[view] && j < process->views[view]->faults->len; j++) {
                fault = process->views[view]->faults->pdata[j];
                if (!quiet)
                    hs_say("skipped %s", fault);
            }
        }
    }
    return any || hs_fail(error, "%s", fault ?: "there are no such profiles");
}

GString *hs_report(const struct hs_verdict *verdict, const struct hs_report_options *options, GError **error)
{
    size_t rows = MOST_ROWS;
    for (int try = 1;; try++) {
        g_autoptr(hs_listing) listing = hs_listing_read(verdict, options, rows);
        if (!check_listing(listing, options->root || try > 1, error))
            return NULL;
        GString *page = make_page(listing);
        if (page->len <= LARGEST_PAGE || listing->shown->len == 1 || try == MOST_TRIES)
            return page;
        rows = rows * LARGEST_PAGE / page->len * 2 / 3;
        g_string_free(page, true);
    }
}

GString *hs_report_absence(const char *root, const char *reason)
{
    GString *page = open_page("heapsip", root, true);
    hs_markup(page, "</div></header>\n<p class=\"note\">%s</p>\n", reason);
    return close_page(page);
}
