#include "exporter/render/processes.h"

#include "exporter/analysis/verdict/wording.h"
#include "exporter/base/text.h"
#include "exporter/render/caption.h"
#include "exporter/render/markup.h"

enum { MOST_DEATHS = 3, HOUR = 3600 };

static void append_name(GString *page, const struct hs_listed *process)
{
    const struct hs_stored_process *stored = process->judged->stored;
    if (process->link)
        hs_markup(page, "<a href=\"%s\"", process->link);
    else
        hs_markup(page, "<a href=\"#process=%s\" data-show=\"%s\"", process->key, process->key);
    hs_markup(page, " title=\"%s\">%s</a>", stored->command, *stored->name ? stored->name : "unknown");
}

static void append_links(GString *page, const char *root, const struct hs_listed *process)
{
    if (process->judged->stored->is_running)
        hs_markup(page, "<a href=\"%sflamegraph%s\">flame graph</a> ", root, process->query);
    hs_markup(page, "<a href=\"%sdownload%s\">download</a>", root, process->query);
}

void hs_section_process(GString *page, const struct hs_listing *listing, const struct hs_listed *process)
{
    const struct hs_stored_process *stored = process->judged->stored;
    g_autofree char *started = hs_caption_time(hs_round(stored->started * 1e9));
    g_autofree char *fate = hs_describe_fate(stored, process->failure);
    hs_markup(page, "<p class=\"faint\">Process %u%s%s", (unsigned)stored->pid, *started ? ", started " : "", started);
    if (*stored->command)
        hs_markup(page, " · <code>%s</code>", stored->command);
    hs_markup(page, "</p>\n<p class=\"fate%s\">%s</p>\n", hs_listed_ended_badly(process) ? " bad" : "", fate);
    if (listing->options->root) {
        hs_markup(page, "<p class=\"links\">This process: ");
        append_links(page, listing->options->root, process);
        hs_markup(page, "</p>\n");
    }
}

static int latest_first(gconstpointer left, gconstpointer right)
{
    const struct hs_listed *first = *(void *const *)left, *second = *(void *const *)right;
    double one = first->judged->stored->until, other = second->judged->stored->until;
    return (one < other) - (one > other);
}

void hs_section_deaths(GString *page, const struct hs_listing *listing)
{
    guint count = listing->verdict->process_count;
    g_autoptr(GPtrArray) dead = g_ptr_array_new();
    for (guint i = 0; (count > 1 || listing->options->only_lists) && i < count; i++)
        if (hs_listed_ended_badly(&listing->all[i]))
            g_ptr_array_add(dead, &listing->all[i]);
    g_ptr_array_sort(dead, latest_first);
    for (guint i = 0; i < MIN(dead->len, MOST_DEATHS); i++) {
        const struct hs_listed *process = dead->pdata[i];
        g_autofree char *fate = hs_describe_fate(process->judged->stored, process->failure);
        hs_markup(page, "<p class=\"fate bad\">");
        append_name(page, process);
        hs_markup(page, " (pid %u): %s</p>\n", (unsigned)process->judged->stored->pid, fate);
    }
    if (dead->len > MOST_DEATHS)
        hs_markup(page, "<p class=\"fate bad\">Before that, %u more were killed or failed.</p>\n",
                  dead->len - MOST_DEATHS);
}

void hs_markup_answer(GString *page, const struct hs_judged_process *process)
{
    static const char *const labels[HS_ANSWER_COUNT] = {"leak", "unexplained", "too short to tell", "no leak"};
    hs_markup(page, "<span class=\"tag %s\">%s%s</span>", hs_answer_name(process->answer), labels[process->answer],
              process->is_fixed ? ", earlier" : "");
}

/* `bytes` is negative if there is nothing to say. */
static void append_size(GString *page, const char *label, double bytes, const char *unit)
{
    if (bytes >= 0)
        hs_markup(page, "<td class=\"number\" data-label=\"%s\">%s%s</td>", label, hs_format_bytes(bytes).text, unit);
    else
        hs_markup(page, "<td class=\"number none\">–</td>");
}

static void append_row(GString *page, const struct hs_listing *listing, const struct hs_listed *process)
{
    const struct hs_judged_process *judged = process->judged;
    const struct hs_stored_process *stored = judged->stored;
    const struct hs_playback *view = hs_listed_view(process);
    g_autofree char *end = hs_end_label(&stored->end);
    hs_markup(page, "<tr data-row=\"%s\"><td>%u</td><td>", process->key, (unsigned)stored->pid);
    append_name(page, process);
    hs_markup(page, "</td><td>");
    hs_markup_answer(page, judged);
    hs_markup(page, "</td>");
    append_size(page, "Live", view ? (double)view->live : -1, "");
    append_size(page, "RSS", view && view->rss ? (double)view->rss : -1, "");
    double rate = judged->leak_rate + judged->unexplained_rate;
    append_size(page, "Grows by", rate > 0 ? rate * HOUR : -1, " an hour");
    if (stored->parent_pid)
        hs_markup(page, "<td class=\"number\" data-label=\"Parent\">%u</td>", (unsigned)stored->parent_pid);
    else
        hs_markup(page, "<td class=\"number none\">–</td>");
    hs_markup(page, "<td class=\"number\" data-label=\"Ran for\">%s</td><td class=\"state%s\">%s</td>",
              hs_format_seconds(hs_process_life(stored)).text, hs_listed_ended_badly(process) ? " bad" : "",
              stored->has_ended    ? end
              : stored->is_running ? "running"
                                   : "last seen running");
    if (listing->options->root) {
        hs_markup(page, "<td class=\"links\">");
        append_links(page, listing->options->root, process);
        hs_markup(page, "</td>");
    }
    hs_markup(page, "</tr>\n");
}

/* Alarms first, and otherwise as they started. */
static int by_alarm_and_start(gconstpointer left, gconstpointer right)
{
    const struct hs_listed *first = *(void *const *)left, *second = *(void *const *)right;
    int order = (second->judged->answer <= HS_ANSWER_UNEXPLAINED) - (first->judged->answer <= HS_ANSWER_UNEXPLAINED);
    return order ?: (first > second) - (first < second);
}

void hs_section_process_table(GString *page, const struct hs_listing *listing)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_copy(listing->shown, NULL, NULL);
    g_ptr_array_sort(rows, by_alarm_and_start);
    hs_markup(page,
              "<div class=\"%s\"><table class=\"processes rows\">\n<tr><th>PID</th><th>Program</th><th>Verdict</th>",
              listing->options->only_lists ? "" : "scrolls");
    static const char *const numbers[] = {"Live", "RSS", "Grows by", "Parent", "Ran for"};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        hs_markup(page, "<th class=\"number\">%s</th>", numbers[i]);
    hs_markup(page, listing->options->root ? "<th class=\"state\">State</th><th></th></tr>\n"
                                           : "<th class=\"state\">State</th></tr>\n");
    for (guint i = 0; i < rows->len; i++)
        append_row(page, listing, rows->pdata[i]);
    hs_markup(page, "</table></div>\n");
    if (listing->verdict->process_count > rows->len)
        hs_markup(page,
                  "<p class=\"faint\">%u smaller processes were judged too, and are not shown. "
                  "<code>heapsip leaks --json</code> lists them.</p>\n",
                  listing->verdict->process_count - rows->len);
}
