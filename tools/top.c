/* heapsip top: who holds or allocates most. */
#include "exporter/analysis/top.h"

#include "exporter/analysis/coverage.h"
#include "exporter/analysis/site/describe.h"
#include "exporter/base/text.h"
#include "exporter/store/history.h"
#include "exporter/store/source.h"
#include "tools/reading.h"

enum { SITES_SHOWN = 5 };

static gboolean by_cumulative;

static const GOptionEntry options[] = {
    HS_LIMIT_OPTION,
    {"cumulative", 0, 0, G_OPTION_ARG_NONE, &by_cumulative, "Sort by the value with callees", NULL},
    {0},
};

struct answer {
    const char *name;
    const struct hs_profile *profile;
    const struct hs_value_type *type;
    struct hs_top *top;
    struct hs_coverage coverage;
    char **caveats;
};

static struct hs_interval total_interval(const struct answer *answer)
{
    return hs_total_interval(answer->profile, answer->profile->default_type, answer->top->total);
}

static json_t *as_json(const struct answer *answer)
{
    json_t *rows = json_array();
    for (const struct hs_top_row *row = answer->top->rows; row < answer->top->rows + answer->top->row_count; row++) {
        struct hs_interval interval = hs_estimate_interval(row->cumulative);
        g_autofree char *label = hs_codes_label(hs_frames_codes(answer->top->frames), row->code);
        json_array_append_new(rows, json_pack("{ss sI sI sI sI sI ss sI ss ss?}", "function", row->function, "flat",
                                              row->flat, "cumulative", row->cumulative.value, "low", interval.low,
                                              "high", interval.high, "as_site", row->as_site.value, "file", row->file,
                                              "line", row->line, "label", label, "named_caller",
                                              row->named_caller ? row->named_caller->name : NULL));
    }
    const struct hs_coverage *parts = &answer->coverage;
    json_t *coverage =
        json_pack("{sI sI sI sI sI sI sI sI ss?}", "rss", parts->rss, "explained", parts->explained, "heaps",
                  parts->heaps, "mappings", parts->mappings, "stacks", parts->stacks, "files", parts->files, "rest",
                  parts->rest, "kept_free", parts->kept_free, "advice", parts->advice);
    struct hs_interval interval = total_interval(answer);
    return json_pack("{so ss ss sI sI sI so so so}", "source", hs_json_text(answer->name), "sample_type",
                     answer->type->name, "unit", answer->type->unit, "total", answer->top->total.value, "low",
                     interval.low, "high", interval.high, "coverage", coverage, "notes",
                     hs_json_texts((const char *const *)answer->caveats), "rows", rows);
}

static struct hs_short_text value_text(const struct answer *answer, int64_t value)
{
    return hs_format_value(value, answer->type->unit);
}

static double percent(const struct answer *answer, int64_t value)
{
    return value && answer->top->total.value ? 100.0 * (double)value / (double)answer->top->total.value : 0;
}

/* Empty where the value is exact, or its error unknown. */
static char *interval_text(const struct answer *answer, struct hs_interval interval)
{
    if (interval.low == interval.high)
        return g_strdup("");
    return g_strdup_printf("%s to %s", value_text(answer, interval.low).text, value_text(answer, interval.high).text);
}

static void append_heading(GString *text, const struct answer *answer)
{
    const char *program = hs_profile_fact(answer->profile, "name"), *pid = hs_profile_fact(answer->profile, "pid");
    const char *reason = hs_profile_fact(answer->profile, "reason");
    if (program && pid && reason)
        hs_append_line(text, "%s (pid %s), %s profile after %s", program, pid, reason,
                       hs_format_seconds((double)hs_profile_fact_number(answer->profile, "elapsed", 0) / 1e9).text);
    g_autofree char *interval = interval_text(answer, total_interval(answer));
    hs_append_line(text, *interval ? "%s: %s (95%% interval: %s)" : "%s: %s%s", answer->type->name,
                   value_text(answer, answer->top->total.value).text, interval);
    if (answer->coverage.rss) {
        g_autofree char *split = hs_coverage_describe(&answer->coverage);
        hs_append_line(text, "%s", split);
    }
    if (answer->coverage.advice)
        hs_append_line(text, "%s", answer->coverage.advice);
    if (answer->coverage.mappings > answer->coverage.heaps && !hs_profile_fact(answer->profile, "view"))
        hs_append_line(text, "Direct mappings are in a view of their own: add `--heap mmap`.");
    for (char **caveat = answer->caveats; *caveat; caveat++)
        hs_append_line(text, "Note: %s", *caveat);
}

static void append_table(GString *text, const struct answer *answer)
{
    const struct hs_top *top = answer->top;
    uint32_t shown = hs_rows_to_show(top->row_count);
    int width = top->total.variance > 0 ? 22 : 0;
    g_string_append_printf(text, "\n%10s %6s %11s %6s%*s  %s\n", "flat", "", "cumulative", "", width,
                           width ? "95% interval" : "", "function");
    for (const struct hs_top_row *row = top->rows; row < top->rows + shown; row++) {
        g_autofree char *interval = interval_text(answer, hs_estimate_interval(row->cumulative));
        g_autofree char *name = hs_describe_code(hs_frames_codes(top->frames), row->code, row->line, row->named_caller);
        hs_append_line(text, "%10s %5.1f%% %11s %5.1f%%%*s  %s", value_text(answer, row->flat).text,
                       percent(answer, row->flat), value_text(answer, row->cumulative.value).text,
                       percent(answer, row->cumulative.value), width, interval, name);
    }
    hs_append_rows_left(text, top->row_count);
}

/* Where wrappers and runtimes do the allocating, the table's first rows are not the user's. */
static void append_sites(GString *text, const struct answer *answer)
{
    struct hs_top *top = answer->top;
    hs_top_sort_by_site(top);
    uint32_t shown = 0;
    bool differs = false;
    for (; shown < MIN(SITES_SHOWN, top->row_count) && percent(answer, top->rows[shown].as_site.value) >= 1; shown++)
        differs |= top->rows[shown].as_site.value != top->rows[shown].flat;
    if (!differs)
        return;
    g_string_append(text, "\nBy site, the innermost function of the program's own:\n");
    for (const struct hs_top_row *row = top->rows; row < top->rows + shown; row++) {
        g_autofree char *name = hs_describe_code(hs_frames_codes(top->frames), row->code, row->line, row->named_caller);
        hs_append_line(text, "%10s %5.1f%%  %s", value_text(answer, row->as_site.value).text,
                       percent(answer, row->as_site.value), name);
    }
}

static bool print_answer(const struct answer *answer, GError **error)
{
    if (by_cumulative)
        hs_top_sort_by_cumulative(answer->top);
    if (hs_output_is_json())
        return hs_output_json(as_json(answer), error);
    g_autoptr(GString) text = g_string_new(NULL);
    append_heading(text, answer);
    if (answer->top->row_count) {
        append_table(text, answer);
        append_sites(text, answer);
    }
    return hs_output_text(text, error);
}

static bool show_top(const char *source, GError **error)
{
    if (!hs_check_output(true, error))
        return false;
    g_autofree char *name = NULL;
    g_autoptr(hs_profile) profile = hs_source_read(source, hs_filter_wants_mappings(&hs_reading.filter), &name, error);
    if (!profile)
        return false;
    struct hs_coverage coverage = hs_coverage_of(profile);
    if (!hs_select(profile, name, error))
        return false;
    if ((hs_output_is_picture() || hs_output_is_profile()) && !hs_output_profile(profile, error))
        return false;
    g_autoptr(hs_top) top = hs_top_new(profile, profile->default_type);
    g_auto(GStrv) caveats = hs_profile_caveats(profile);
    return print_answer(&(struct answer){name, profile, &profile->types[profile->default_type], top, coverage, caveats},
                        error);
}

static int run(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    return !show_top(arguments[0], error);
}

static const struct hs_command command = {
    .name = "top",
    .arguments = "SOURCE",
    .summary = "List the functions that hold or allocate most",
    .details = "SOURCE is a profile, `-`, a folder of profiles or a URL. `flat` is what a function allocated itself,\n"
               "and `cumulative` adds what its callees did.\n\n"
               "Example:\n  heapsip top heapsip-out\n  heapsip top --type alloc_space --focus parse heap.pb.gz\n",
    .options = {hs_selection_options, options, hs_json_options, hs_output_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
HS_REGISTER_COMMAND(command);
