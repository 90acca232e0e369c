#include "exporter/render/sections.h"

#include <string.h>

#include "exporter/analysis/verdict/held.h"
#include "exporter/analysis/verdict/wording.h"
#include "exporter/base/text.h"
#include "exporter/render/caption.h"
#include "exporter/render/markup.h"
#include "exporter/render/processes.h"
#include "exporter/render/site.h"

enum { MOST_CARDS = 5, MOST_FINDINGS = 50, MOST_FAULTS = 5, HOUR = 3600 };

/* The other processes in the output folder, if `folder` is that of one. */
static unsigned count_neighbours(const char *folder)
{
    g_autofree char *whole = g_canonicalize_filename(folder, NULL);
    g_autofree char *own = g_path_get_basename(whole), *out = g_path_get_dirname(whole);
    g_autoptr(GDir) entries = hs_is_process_folder_name(own) ? g_dir_open(out, 0, NULL) : NULL;
    unsigned count = 0;
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        count += hs_is_process_folder_name(name) && strcmp(name, own) != 0;
    return count;
}

static void append_option(GString *options, const char *name, const char *value)
{
    if (value && *value)
        hs_markup(options, " <code>%s %s</code>", name, value);
}

void hs_section_limits(GString *page, const struct hs_report_options *options)
{
    const struct hs_filter *filter = options->filter ?: &(struct hs_filter){0};
    const struct hs_scope *scope = options->scope ?: &(struct hs_scope){0};
    g_autofree char *pid = scope->pid ? g_strdup_printf("%d", scope->pid) : NULL;
    g_autofree char *since = hs_caption_time(hs_round(scope->since * 1e9));
    g_autoptr(GString) given = g_string_new(NULL);
    append_option(given, "--pid", pid);
    append_option(given, "--since", since);
    append_option(given, "--heap", filter->heap);
    append_option(given, "--focus", filter->focus ? g_regex_get_pattern(filter->focus) : NULL);
    append_option(given, "--ignore", filter->ignore ? g_regex_get_pattern(filter->ignore) : NULL);
    if (given->len)
        g_string_append_printf(page, "<p class=\"note limits\">This report and its verdict are limited to%s.%s</p>\n",
                               given->str, hs_filter_is_set(filter) ? " RSS is that of the whole process." : "");
    unsigned neighbours = count_neighbours(options->folder);
    if (neighbours)
        hs_markup(page,
                  "<p class=\"note limits\">This report and its verdict are limited to one of %u processes. "
                  "The folder above its own has them all.</p>\n",
                  neighbours + 1);
}

static void append_site(GString *page, const struct hs_listing *listing, const struct hs_finding *finding)
{
    const struct hs_listed *process = &listing->all[finding->process];
    if (finding->code)
        hs_markup_site(page,
                       &(struct hs_site_button){finding->code, finding->line, finding->heap,
                                                finding->code != finding->stack->code, process->key, process->link});
    else
        hs_markup(page, finding->stack ? "%s" : "Unexplained growth in %s", finding->site);
}

static void append_stack(GString *page, const struct hs_finding *leak)
{
    hs_markup(page, "<details><summary>");
    if (leak->stack_count > 1)
        hs_markup(page, "The largest of its %u stacks</summary><ol>", leak->stack_count);
    else
        hs_markup(page, "Its stack</summary><ol>");
    for (uint32_t i = 0; i < leak->stack->depth; i++) {
        const struct hs_named_frame *frame = &leak->stack->frames[i];
        g_autofree char *brief = hs_shorten_name(frame->code->name);
        g_autofree char *place = hs_format_place(frame->code->file, frame->line);
        hs_markup(page, "<li title=\"%s\">%s <span class=\"place\">%s</span></li>", frame->code->name, brief, place);
    }
    hs_markup(page, "</ol></details>\n");
}

static void append_paragraph(GString *page, const char *kind, const char *sentences)
{
    hs_markup(page, "<p class=\"%s\">", kind);
    hs_markup_prose(page, sentences);
    hs_markup(page, "</p>\n");
}

static void append_owner(GString *page, const struct hs_stored_owner *owner)
{
    g_autofree char *path = hs_describe_owner(owner, true);
    hs_markup(page, "<p class=\"owner\"><b>Held by</b> <code>%s</code>", path);
    if (owner->bytes > 0)
        hs_markup(page, " <span class=\"place\">(%s; it owned %s in that process at the scan)</span>", owner->kind,
                  hs_format_bytes((double)owner->bytes).text);
    hs_markup(page, "</p>\n");
}

static void append_card(GString *page, const struct hs_listing *listing, const struct hs_finding *finding)
{
    hs_markup(page, "<article class=\"%s\">\n<h3>", hs_finding_kind_name(finding->kind));
    append_site(page, listing, finding);
    hs_markup(page, "</h3>\n<dl><div><dt>Holds</dt><dd>%s</dd></div>", hs_format_bytes((double)finding->bytes).text);
    hs_markup(page, "<div><dt>Grows by</dt><dd>%s an hour</dd></div>",
              hs_format_bytes(finding->bytes_per_second * HOUR).text);
    hs_markup(page, "<div><dt>95%% interval</dt><dd>%s to %s an hour</dd></div>",
              hs_format_bytes(finding->rate_low * HOUR).text, hs_format_bytes(finding->rate_high * HOUR).text);
    if (*finding->who)
        hs_markup(page, "<div><dt>In</dt><dd>%s</dd></div>", finding->who);
    hs_markup(page, "</dl>\n");
    if (finding->held_by)
        append_owner(page, finding->held_by);
    append_paragraph(page, "evidence", finding->evidence);
    if (finding->stack) {
        append_stack(page, finding);
    } else {
        hs_markup(page, "<p><b>What to try:</b> ");
        hs_markup_prose(page, finding->advice);
        hs_markup(page, "</p>\n");
    }
    hs_markup(page, "</article>\n");
}

static void append_table(GString *page, const struct hs_listing *listing, const char *heading,
                         struct hs_findings findings)
{
    if (findings.count == 0)
        return;
    hs_markup(page, "<table class=\"findings rows\">\n<caption>%s</caption>\n", heading);
    for (uint32_t i = 0; i < MIN(findings.count, MOST_FINDINGS); i++) {
        const struct hs_finding *finding = &findings.items[i];
        const char *kind = hs_finding_kind_name(finding->kind);
        hs_markup(page, "<tr><td><span class=\"tag %s\">%s</span></td><td>", kind,
                  finding->kind == HS_FINDING_TOO_SHORT ? "too short to tell" : kind);
        append_site(page, listing, finding);
        hs_markup(page, "</td><td class=\"number\">%s</td><td class=\"evidence wide\">",
                  hs_format_bytes((double)finding->bytes).text);
        if (*finding->who)
            hs_markup(page, "In %s. ", finding->who);
        hs_markup_prose(page, finding->evidence);
        if (finding->held_by)
            append_owner(page, finding->held_by);
        hs_markup(page, "</td></tr>\n");
    }
    hs_markup(page, "</table>\n");
    if (findings.count > MOST_FINDINGS)
        hs_markup(page, "<p class=\"faint\"><code>heapsip leaks --json</code> lists %u more.</p>\n",
                  findings.count - MOST_FINDINGS);
}

static void append_alarms(GString *page, const struct hs_listing *listing, const char *rest, struct hs_findings alarms)
{
    uint32_t cards = MIN(alarms.count, MOST_CARDS);
    for (uint32_t i = 0; i < cards; i++)
        append_card(page, listing, &alarms.items[i]);
    if (alarms.count > cards)
        append_table(page, listing, rest, (struct hs_findings){alarms.items + cards, alarms.count - cards});
}

static bool has_a_card(const struct hs_verdict *verdict, const char *remark)
{
    for (uint32_t i = 0; i < MIN(verdict->unexplained.count, MOST_CARDS); i++)
        if (g_str_has_suffix(remark, verdict->unexplained.items[i].advice))
            return true;
    return false;
}

static void append_faults(GString *page, const struct hs_listing *listing)
{
    unsigned count = 0;
    for (guint i = 0; i < listing->shown->len; i++) {
        const struct hs_listed *process = listing->shown->pdata[i];
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
            for (guint j = 0; process->views[view] && j < process->views[view]->faults->len; j++)
                if (count++ < MOST_FAULTS)
                    hs_markup(page, "<p class=\"note\">A damaged profile was left out: %s</p>\n",
                              (char *)process->views[view]->faults->pdata[j]);
    }
    if (count > MOST_FAULTS)
        hs_markup(page, "<p class=\"note\">So were %u more.</p>\n", count - MOST_FAULTS);
}

void hs_section_verdict(GString *page, const struct hs_listing *listing)
{
    const struct hs_verdict *verdict = listing->verdict;
    bool is_clean = verdict->answer == HS_ANSWER_NO_LEAK && !verdict->unseen && !hs_verdict_not_ruled_out(verdict);
    const char *mood = hs_verdict_is_alarm(verdict) ? "leaking" : is_clean ? "clean" : "unsure";
    hs_markup(page, "<section id=\"verdict\" class=\"%s\">\n<h2>%s</h2>\n", mood, verdict->headline);
    g_auto(GStrv) remarks = hs_verdict_remarks(verdict);
    for (char **remark = remarks; *remark; remark++)
        if (!has_a_card(verdict, *remark))
            append_paragraph(page, "remark", *remark);
    hs_section_deaths(page, listing);
    append_alarms(page, listing, "Smaller leaks", verdict->leaks);
    append_alarms(page, listing, "More unexplained growth", verdict->unexplained);
    append_table(page, listing, "Large, but not shown to leak", verdict->others);
    hs_markup(page, "</section>\n");
    for (const char *const *note = verdict->notes; *note; note++)
        append_paragraph(page, "note", *note);
    append_faults(page, listing);
}
