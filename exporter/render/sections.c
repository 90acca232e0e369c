#include "exporter/render/sections.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/estimate.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/analysis/site/stacks.h"
#include "exporter/analysis/verdict/wording.h"
#include "exporter/base/text.h"
#include "exporter/profile/reason.h"
#include "exporter/render/caption.h"
#include "exporter/render/markup.h"

enum { MOST_CARDS = 5, MOST_FINDINGS = 50, MOST_CHURNING_SITES = 10, HOUR = 3600 };

static double seconds_of(const struct hs_profile *profile)
{
    return (double)hs_profile_fact_number(profile, "elapsed", 0) / 1e9;
}

static void append_filter(GString *page, const struct hs_filter *filter)
{
    hs_markup(page, "<p class=\"note\">This report is limited to");
    if (filter->heap)
        hs_markup(page, " <code>--heap %s</code>", filter->heap);
    if (filter->focus)
        hs_markup(page, " <code>--focus %s</code>", g_regex_get_pattern(filter->focus));
    if (filter->ignore)
        hs_markup(page, " <code>--ignore %s</code>", g_regex_get_pattern(filter->ignore));
    hs_markup(page, ".</p>\n");
}

void hs_section_header(GString *page, const char *title, const struct hs_profile *last, const struct hs_filter *filter)
{
    const char *process = hs_profile_fact(last, "pid"), *command = hs_profile_fact(last, "command");
    g_autofree char *started = hs_caption_time(hs_profile_fact_number(last, "started", 0));
    bool ended = hs_profile_reason(last) == HS_REASON_FINAL;
    hs_markup(page, "<header><div><h1>%s</h1>\n<p class=\"faint\">Process %s", title, process ? process : "unknown");
    if (*started)
        hs_markup(page, ", started %s", started);
    hs_markup(page, ", %s %s", ended ? "ended after" : "last seen after", hs_format_seconds(seconds_of(last)).text);
    if (command)
        hs_markup(page, " · <code>%s</code>", command);
    hs_markup(page, "</p></div></header>\n");
    if (hs_filter_is_set(filter))
        append_filter(page, filter);
}

/* With a script, the name is a button that finds the site in the flame graph. */
static void append_site(GString *page, const char *site, const char *file, int64_t line, const char *heap)
{
    g_autofree char *brief = hs_shorten_name(site);
    g_autofree char *place = hs_format_place(file, line);
    hs_markup(page, "<button class=\"site\" title=\"%s\" data-heap=\"%s\">%s</button> <span class=\"place\">%s", site,
              heap, brief, place);
    if (*heap && strcmp(heap, "malloc") != 0)
        hs_markup(page, " (%s)", heap);
    hs_markup(page, "</span>");
}

static void append_leak(GString *page, const struct hs_finding *leak)
{
    hs_markup(page, "<article class=\"leak\">\n<h3>");
    append_site(page, leak->site, leak->file, leak->line, leak->heap);
    hs_markup(page, "</h3>\n<dl><div><dt>Holds</dt><dd>%s</dd></div>", hs_format_bytes((double)leak->bytes).text);
    hs_markup(page, "<div><dt>Grows by</dt><dd>%s an hour</dd></div>",
              hs_format_bytes(leak->bytes_per_second * HOUR).text);
    if (*leak->who)
        hs_markup(page, "<div><dt>In</dt><dd>%s</dd></div>", leak->who);
    hs_markup(page, "<div><dt>95%% interval</dt><dd>%s to %s an hour</dd></div></dl>\n",
              hs_format_bytes(leak->rate_low * HOUR).text, hs_format_bytes(leak->rate_high * HOUR).text);
    hs_markup(page, "<p>%s</p>\n<details><summary>", leak->evidence);
    if (leak->stack_count > 1)
        hs_markup(page, "The largest of its %u stacks</summary><ol>", leak->stack_count);
    else
        hs_markup(page, "Its stack</summary><ol>");
    for (const char *const *name = leak->stack->names; *name; name++) {
        g_autofree char *brief = hs_shorten_name(*name);
        hs_markup(page, "<li title=\"%s\">%s</li>", *name, brief);
    }
    hs_markup(page, "</ol></details>\n</article>\n");
}

static void append_findings(GString *page, const char *heading, const struct hs_finding *findings, uint32_t count)
{
    static const char *const labels[] = {
        [HS_FINDING_LEAK] = "leak",       [HS_FINDING_TOO_SHORT] = "too short to tell",
        [HS_FINDING_WARM_UP] = "warm-up", [HS_FINDING_SPIKE] = "spike",
        [HS_FINDING_STEADY] = "steady",
    };
    if (count == 0)
        return;
    hs_markup(page, "<table class=\"findings\">\n<caption>%s</caption>\n", heading);
    for (const struct hs_finding *finding = findings; finding < findings + MIN(count, MOST_FINDINGS); finding++) {
        hs_markup(page, "<tr><td><span class=\"tag %s\">%s</span></td><td>", hs_finding_kind_name(finding->kind),
                  labels[finding->kind]);
        append_site(page, finding->site, finding->file, finding->line, finding->heap);
        hs_markup(page, "</td><td class=\"number\">%s</td><td class=\"evidence\">%s</td></tr>\n",
                  hs_format_bytes((double)finding->bytes).text, finding->evidence);
    }
    hs_markup(page, "</table>\n");
    if (count > MOST_FINDINGS)
        hs_markup(page, "<p class=\"faint\"><code>heapsip leaks --json</code> lists %u more.</p>\n",
                  count - MOST_FINDINGS);
}

void hs_section_verdict(GString *page, const struct hs_verdict *verdict)
{
    bool is_clean = verdict->answer == HS_ANSWER_NO_LEAK && !verdict->unseen;
    const char *mood = hs_verdict_is_alarm(verdict) ? "leaking" : is_clean ? "clean" : "unsure";
    hs_markup(page, "<section id=\"verdict\" class=\"%s\">\n<h2>%s</h2>\n", mood, verdict->headline);
    g_auto(GStrv) remarks = hs_verdict_remarks(verdict);
    for (char **remark = remarks; *remark; remark++)
        hs_markup(page, "<p class=\"remark\">%s</p>\n", *remark);
    uint32_t cards = MIN(verdict->leaks.count, MOST_CARDS);
    for (uint32_t i = 0; i < cards; i++)
        append_leak(page, &verdict->leaks.items[i]);
    if (verdict->leaks.count > cards)
        append_findings(page, "Smaller leaks", verdict->leaks.items + cards, verdict->leaks.count - cards);
    append_findings(page, "Large, but not shown to leak", verdict->others.items, verdict->others.count);
    hs_markup(page, "</section>\n");
    for (const char *const *note = verdict->notes; *note; note++)
        hs_markup(page, "<p class=\"note\">%s</p>\n", *note);
    if (verdict->process_count > 1)
        hs_markup(page,
                  "<p class=\"note\">The verdict is on all %u processes. The rest of this page shows process %u; "
                  "<code>heapsip report --pid N</code> shows another.</p>\n",
                  verdict->process_count, (unsigned)verdict->principal->pid);
}

struct churn {
    struct hs_site site; /* of a row that allocated much */
    double allocated, blocks, live;
};

static double freed_by(const struct churn *churn)
{
    return churn->allocated - churn->live;
}

static int compare_churn(gconstpointer left, gconstpointer right)
{
    return (freed_by(left) < freed_by(right)) - (freed_by(left) > freed_by(right));
}

static double value_of(const struct hs_sample *sample, uint32_t type)
{
    return type == HS_NONE ? 0 : (double)sample->values[type];
}

/* By function, the one that freed most first. */
static GArray *measure_churn(const struct hs_profile *profile)
{
    uint32_t allocated = hs_profile_find_type(profile, "alloc_space"),
             live = hs_profile_find_type(profile, "inuse_space");
    uint32_t blocks = hs_profile_find_type(profile, "alloc_objects");
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    GArray *sites = g_array_new(false, true, sizeof(struct churn));
    g_array_set_size(sites, profile->function_count);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        struct hs_site site = hs_frames_site(frames, sample->stack, sample->depth);
        if (site.function == HS_NONE)
            continue;
        struct churn *churn = &g_array_index(sites, struct churn, site.function);
        if (value_of(sample, allocated) > churn->allocated)
            churn->site = site;
        churn->allocated += value_of(sample, allocated);
        churn->blocks += value_of(sample, blocks);
        churn->live += fmax(0, value_of(sample, live));
    }
    g_array_sort(sites, compare_churn);
    guint count = 0;
    while (count < MIN(sites->len, MOST_CHURNING_SITES) && freed_by(&g_array_index(sites, struct churn, count)) > 0)
        count++;
    return g_array_set_size(sites, count);
}

void hs_section_churn(GString *page, const struct hs_profile *last)
{
    g_autoptr(GArray) sites = measure_churn(last);
    hs_markup(page, "<h2>Sites that churn most</h2>\n<p class=\"faint\">%s</p>\n",
              sites->len ? "What was allocated and freed again over the whole run. It costs time, not memory."
                         : "Nothing that was sampled has been freed.");
    if (sites->len == 0)
        return;
    hs_markup(page, "<table class=\"churn\">\n<tr><th>Site</th><th></th><th>Freed</th><th>A second</th>"
                    "<th>Blocks allocated</th><th>Mean block</th><th>Still live</th></tr>\n");
    const struct churn *first = &g_array_index(sites, struct churn, 0);
    for (const struct churn *churn = first; churn < first + sites->len; churn++) {
        const struct hs_function *function = &last->functions[churn->site.function];
        hs_markup(page, "<tr><td>");
        append_site(page, function->name, function->file, churn->site.line, "");
        hs_markup(page, "</td><td class=\"meter\"><i style=\"width: %g%%\"></i></td>",
                  100 * freed_by(churn) / freed_by(first));
        const struct hs_short_text cells[] = {
            hs_format_bytes(freed_by(churn)),
            hs_format_bytes(freed_by(churn) / fmax(seconds_of(last), 1e-3)),
            hs_format_value(hs_round(churn->blocks), "count"),
            hs_format_bytes(churn->allocated / fmax(churn->blocks, 1)),
            hs_format_bytes(churn->live),
        };
        for (size_t i = 0; i < G_N_ELEMENTS(cells); i++)
            hs_markup(page, "<td class=\"number\">%s</td>", cells[i].text);
        hs_markup(page, "</tr>\n");
    }
    hs_markup(page, "</table>\n");
}
