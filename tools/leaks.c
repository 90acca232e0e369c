/* heapsip leaks: the verdict from the whole history of a process. */
#include "exporter/analysis/verdict/leaks.h"

#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"
#include "exporter/store/history.h"
#include "tools/reading.h"

enum { FRAMES_SHOWN = 16, OTHERS_SHOWN = 8 };

static gboolean fail;

static const GOptionEntry options[] = {
    {"fail", 0, 0, G_OPTION_ARG_NONE, &fail, "End with status 1 if there is a leak", NULL},
    {0},
};

static json_t *findings_as_json(const struct hs_finding *findings, uint32_t count)
{
    json_t *list = json_array();
    for (const struct hs_finding *finding = findings; finding < findings + count; finding++)
        json_array_append_new(
            list, json_pack("{ss ss ss sI ss so sI sI sf sf sf ss}", "kind", hs_finding_kind_name(finding->kind),
                            "site", finding->site, "file", finding->file, "line", finding->line, "heap", finding->heap,
                            "stack", hs_json_texts(finding->stack), "stacks", (json_int_t)finding->stack_count, "bytes",
                            finding->bytes, "bytes_per_second", finding->bytes_per_second, "low", finding->rate_low,
                            "high", finding->rate_high, "evidence", finding->evidence));
    return list;
}

static json_t *as_json(const struct hs_verdict *verdict, const char *folder)
{
    const char *word = verdict->leak_count ? "leak" : verdict->too_short ? "too-short" : "no-leak";
    return json_pack(
        "{so ss ss so so so so so ss?}", "source", hs_json_text(folder), "verdict", word, "summary", verdict->headline,
        "leaks", findings_as_json(verdict->findings, verdict->leak_count), "others",
        findings_as_json(verdict->findings + verdict->leak_count, verdict->finding_count - verdict->leak_count),
        "memory_limit", verdict->memory_limit ? json_integer(verdict->memory_limit) : json_null(), "seconds_to_limit",
        verdict->seconds_to_limit < 0 ? json_null() : json_real(verdict->seconds_to_limit), "notes",
        hs_json_texts(verdict->notes), "advice", verdict->unseen);
}

/* From the site outwards; what the site called is the allocator's business. */
static void append_stack(GString *text, const struct hs_finding *leak)
{
    guint depth = g_strv_length((char **)leak->stack);
    while (depth && leak->stack[depth - 1] != leak->site)
        depth--;
    for (guint shown = 0; shown < MIN(depth, FRAMES_SHOWN); shown++) {
        g_autofree char *name = hs_shorten_name(leak->stack[depth - 1 - shown]);
        hs_append_line(text, "  %-9s %s", shown ? "" : "stack", name);
    }
    if (depth > FRAMES_SHOWN)
        hs_append_line(text, "            and %u more callers", depth - FRAMES_SHOWN);
    if (leak->stack_count > 1)
        hs_append_line(text, "            (the largest of %u stacks)", leak->stack_count);
}

static void append_leak(GString *text, const struct hs_finding *leak, uint32_t number)
{
    g_autofree char *name = hs_finding_name(leak);
    g_string_append_c(text, '\n');
    hs_append_line(text, "Leak %u: %s", number, name);
    hs_append_line(text, "  holds     %s, in the %s heap", hs_format_bytes((double)leak->bytes).text, leak->heap);
    hs_append_line(text, "  grows     %s an hour (95%% interval: %s to %s)",
                   hs_format_bytes(leak->bytes_per_second * 3600).text, hs_format_bytes(leak->rate_low * 3600).text,
                   hs_format_bytes(leak->rate_high * 3600).text);
    hs_append_line(text, "  evidence  %s", leak->evidence);
    append_stack(text, leak);
}

static void append_others(GString *text, const struct hs_verdict *verdict)
{
    uint32_t count = verdict->finding_count - verdict->leak_count;
    if (count)
        g_string_append(text, "\nLarge, but not shown to leak:\n");
    for (uint32_t i = 0; i < MIN(count, OTHERS_SHOWN); i++) {
        const struct hs_finding *finding = &verdict->findings[verdict->leak_count + i];
        g_autofree char *name = hs_finding_name(finding);
        hs_append_line(text, "  %-17s %9s  %s. %s",
                       finding->kind == HS_FINDING_TOO_SHORT ? "too short to tell"
                                                             : hs_finding_kind_name(finding->kind),
                       hs_format_bytes((double)finding->bytes).text, name, finding->evidence);
    }
    if (count > OTHERS_SHOWN)
        hs_append_line(text, "  and %u more; --json lists all", count - OTHERS_SHOWN);
}

static bool print_verdict(const struct hs_verdict *verdict, const char *folder, GError **error)
{
    if (hs_output_is_json())
        return hs_output_json(as_json(verdict, folder), error);
    g_autoptr(GString) text = g_string_new(NULL);
    hs_append_line(text, "%s", verdict->headline);
    g_autofree char *limit = hs_verdict_limit(verdict);
    if (limit)
        hs_append_line(text, "%s", limit);
    if (verdict->unseen)
        hs_append_line(text, "%s", verdict->unseen);
    if (verdict->too_short)
        hs_append_line(text, "Record for longer, or with a shorter --every or a smaller --sample-bytes.");
    for (const char *const *note = verdict->notes; *note; note++)
        hs_append_line(text, "Note: %s", *note);
    for (uint32_t i = 0; i < verdict->leak_count; i++)
        append_leak(text, &verdict->findings[i], i + 1);
    append_others(text, verdict);
    return hs_output_text(text, error);
}

static int run(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    if (hs_reading.type && g_ascii_strcasecmp(hs_reading.type, "inuse_space") != 0)
        return !hs_fail_usage(error, "--type %s: leaks are judged by inuse_space", hs_reading.type);
    g_autofree char *folder = hs_check_output(false, error) ? hs_history_folder(arguments[0], error) : NULL;
    g_autoptr(hs_verdict) verdict = folder ? hs_verdict_of_folder(folder, &hs_reading.filter, false, error) : NULL;
    return !verdict || !print_verdict(verdict, folder, error) || (fail && verdict->leak_count);
}

static const struct hs_command command = {
    .name = "leaks",
    .arguments = "FOLDER",
    .summary = "Tell leaks from warm-ups and spikes, by the whole history of a process",
    .details = "FOLDER holds the profiles of one process, or is the --out of a run, whose largest process is taken.\n\n"
               "Example:\n  heapsip leaks heapsip-out\n  heapsip leaks --fail --json heapsip-out\n",
    .options = {options, hs_selection_options, hs_json_options, hs_output_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
HS_REGISTER_COMMAND(command);
