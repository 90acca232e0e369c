/* heapsip leaks: the verdict from the whole history of a service. */
#include "exporter/analysis/verdict/leaks.h"

#include "exporter/analysis/failure.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/analysis/verdict/held.h"
#include "exporter/analysis/verdict/wording.h"
#include "exporter/base/text.h"
#include "tools/reading.h"
#include "tools/scope.h"

enum { CALLERS_SHOWN = 16, CALLEES_SHOWN = 8, OTHERS_SHOWN = 8, PIDS_SHOWN = 12 };

static gboolean fail;

static const GOptionEntry options[] = {
    {"fail", 0, 0, G_OPTION_ARG_NONE, &fail, "End with status 1 if there is a leak, or unexplained growth", NULL},
    {0},
};

static void add_site_as_json(json_t *object, const struct hs_finding *finding)
{
    const struct hs_named_stack *stack = finding->stack;
    json_t *frames = json_array();
    for (const struct hs_named_frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++)
        json_array_append_new(frames, json_pack("{ss ss sI}", "function", frame->code->name, "file", frame->code->file,
                                                "line", (json_int_t)frame->line));
    const struct hs_code *caller = finding->code == stack->code ? hs_named_caller(stack) : NULL;
    json_object_update_new(object,
                           json_pack("{ss ss sI ss* ss so so sI}", "site", finding->site, "file", finding->file, "line",
                                     (json_int_t)finding->line, "named_caller", caller ? caller->name : NULL, "heap",
                                     finding->heap, "stack", hs_json_texts(stack->names), "frames", frames, "stacks",
                                     (json_int_t)finding->stack_count));
    if (finding->handler.code)
        json_object_set_new(object, "handler",
                            json_pack("{ss ss sI}", "function", finding->handler.code->name, "file",
                                      finding->handler.code->file, "rivals", (json_int_t)finding->handler.rivals));
    if (finding->threads)
        json_object_set_new(object, "threads", json_integer(finding->threads));
}

static json_t *time_as_json(double seconds)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc((gint64)seconds);
    g_autofree char *text = time ? g_date_time_format_iso8601(time) : NULL;
    return text ? json_string(text) : json_null();
}

static json_t *owner_as_json(const struct hs_stored_owner *owner)
{
    return json_pack("{ss ss so sI sf so* so}", "root", owner->root, "kind", owner->kind, "path",
                     hs_json_texts((const char *const *)owner->path), "bytes", (json_int_t)owner->bytes, "share",
                     owner->share, "earlier_bytes",
                     owner->earlier_bytes < 0 ? NULL : json_integer(owner->earlier_bytes), "scanned",
                     time_as_json(owner->time));
}

static json_t *findings_as_json(struct hs_findings findings)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < findings.count; i++) {
        const struct hs_finding *finding = &findings.items[i];
        json_t *object = json_pack("{ss}", "kind", hs_finding_kind_name(finding->kind)), *pids = json_array();
        if (finding->stack)
            add_site_as_json(object, finding);
        else
            json_object_update_new(object, json_pack("{ss ss ss}", "part", finding->heap, "place", finding->site,
                                                     "advice", finding->advice));
        if (finding->held_by)
            json_object_set_new(object, "held_by", owner_as_json(finding->held_by));
        for (uint32_t j = 0; j < finding->pid_count; j++)
            json_array_append_new(pids, json_integer(finding->pids[j]));
        json_object_update_new(object,
                               json_pack("{so sI sf sf sf ss}", "pids", pids, "bytes", (json_int_t)finding->bytes,
                                         "bytes_per_second", finding->bytes_per_second, "low", finding->rate_low,
                                         "high", finding->rate_high, "evidence", finding->evidence));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *end_as_json(const struct hs_stored_process *process)
{
    const struct hs_end *end = &process->end;
    g_autoptr(hs_failure) failure = hs_failure_of_process(process);
    g_autofree char *summary = hs_describe_fate(process, failure);
    json_t *object = json_pack("{so ss so}", "time", time_as_json(process->until), "how", hs_end_kind_name(end->kind),
                               "summary", hs_json_text(summary));
    if (end->kind == HS_END_EXIT)
        json_object_set_new(object, "status", json_integer(end->status));
    if (end->signal)
        json_object_set_new(object, "signal", json_integer(end->signal));
    if (end->memory_limit)
        json_object_set_new(object, "memory_limit", json_integer(end->memory_limit));
    if (*end->program)
        json_object_set_new(object, "program", hs_json_text(end->program));
    if (failure)
        json_object_set_new(object, "failed_allocation",
                            json_pack("{sI ss ss sI}", "bytes", (json_int_t)hs_round(failure->bytes), "site",
                                      failure->site, "file", failure->file, "line", (json_int_t)failure->line));
    return object;
}

static json_t *processes_as_json(const struct hs_verdict *verdict)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < verdict->process_count; i++) {
        const struct hs_stored_process *process = verdict->processes[i].stored;
        json_array_append_new(list, json_pack("{si ss ss so so so}", "pid", process->pid, "name", process->name,
                                              "verdict", hs_answer_name(verdict->processes[i].answer), "started",
                                              time_as_json(process->started), "ended",
                                              process->has_ended ? end_as_json(process) : json_null(), "folder",
                                              hs_json_text(process->folder)));
    }
    return list;
}

static json_t *as_json(const struct hs_verdict *verdict)
{
    return json_pack("{so ss ss so so so so so so so so so so ss?}", "source", hs_json_text(verdict->principal->folder),
                     "verdict", hs_answer_name(verdict->answer), "summary", verdict->headline, "leaks",
                     findings_as_json(verdict->leaks), "unexplained", findings_as_json(verdict->unexplained), "others",
                     findings_as_json(verdict->others), "resident", findings_as_json(verdict->resident), "earlier",
                     findings_as_json(verdict->earlier), "processes", processes_as_json(verdict), "smallest_visible",
                     verdict->smallest_visible > 0 ? json_real(verdict->smallest_visible) : json_null(), "memory_limit",
                     verdict->memory_limit ? json_integer(verdict->memory_limit) : json_null(), "seconds_to_limit",
                     verdict->seconds_to_limit < 0 ? json_null() : json_real(verdict->seconds_to_limit), "notes",
                     hs_json_texts(verdict->notes), "advice",
                     verdict->unexplained.count ? verdict->unexplained.items->advice : verdict->unseen);
}

static void append_frame(GString *text, const char *label, const struct hs_named_frame *frame)
{
    g_autofree char *name = hs_shorten_name(frame->code->name),
                    *place = hs_format_place(frame->code->file, frame->line);
    hs_append_line(text, *place ? "  %-9s %s (%s)" : "  %-9s %s%s", label, name, place);
}

/* What the site called says what the blocks are. Then come the site and its callers. Each list is innermost first. */
static void append_stack(GString *text, const struct hs_finding *leak)
{
    const struct hs_named_stack *stack = leak->stack;
    uint32_t site = leak->site_depth, innermost = MIN(stack->depth, site + CALLEES_SHOWN);
    if (innermost < stack->depth)
        hs_append_line(text, "  %-9s %u inner frames, then", "through", stack->depth - innermost);
    for (uint32_t i = innermost; i-- > site;)
        append_frame(text, i + 1 == stack->depth ? "through" : "", &stack->frames[i]);
    for (uint32_t shown = 0; shown < MIN(site, CALLERS_SHOWN); shown++)
        append_frame(text, shown ? "" : "stack", &stack->frames[site - 1 - shown]);
    if (site > CALLERS_SHOWN)
        hs_append_line(text, "            and %u more callers", site - CALLERS_SHOWN);
    if (leak->stack_count > 1)
        hs_append_line(text, "            (the largest of %u stacks)", leak->stack_count);
}

static void append_growth(GString *text, const struct hs_finding *finding, const char *title, uint32_t number)
{
    g_autofree char *name = hs_finding_name(finding);
    g_string_append_c(text, '\n');
    hs_append_line(text, "%s %u: %s", title, number, name);
    if (finding->stack)
        hs_append_line(text, "  holds     %s, in the %s heap", hs_format_bytes((double)finding->bytes).text,
                       finding->heap);
    else
        hs_append_line(text, "  holds     %s", hs_format_bytes((double)finding->bytes).text);
    hs_append_line(text, "  grows     %s an hour (95%% interval: %s to %s)",
                   hs_format_bytes(finding->bytes_per_second * 3600).text,
                   hs_format_bytes(finding->rate_low * 3600).text, hs_format_bytes(finding->rate_high * 3600).text);
    g_autoptr(GString) pids = g_string_new(NULL);
    for (uint32_t i = 0; finding->pid_count > 1 && i < MIN(finding->pid_count, PIDS_SHOWN); i++)
        g_string_append_printf(pids, "%s%d", i ? ", " : ": pids ", finding->pids[i]);
    if (*finding->who)
        hs_append_line(text, "  in        %s%s%s", finding->who, pids->str,
                       finding->pid_count > PIDS_SHOWN ? ", ..." : "");
    hs_append_line(text, "  evidence  %s", finding->evidence);
    if (finding->stack)
        append_stack(text, finding);
    g_autofree char *owner = finding->held_by ? hs_describe_owner(finding->held_by, true) : NULL;
    if (owner)
        hs_append_line(text, "  held by   %s", owner);
}

static void append_others(GString *text, struct hs_findings others)
{
    if (others.count)
        g_string_append(text, "\nLarge, but not shown to leak:\n");
    for (uint32_t i = 0; i < MIN(others.count, OTHERS_SHOWN); i++) {
        const struct hs_finding *finding = &others.items[i];
        g_autofree char *name = hs_finding_name(finding);
        hs_append_line(text, "  %-17s %9s  %s%s%s. %s",
                       finding->kind == HS_FINDING_TOO_SHORT ? "too short to tell"
                                                             : hs_finding_kind_name(finding->kind),
                       hs_format_bytes((double)finding->bytes).text, name, *finding->who ? ", in " : "", finding->who,
                       finding->evidence);
    }
    if (others.count > OTHERS_SHOWN)
        hs_append_line(text, "  and %u more; --json lists all", others.count - OTHERS_SHOWN);
}

static bool print_verdict(const struct hs_verdict *verdict, GError **error)
{
    if (hs_output_is_json())
        return hs_output_json(as_json(verdict), error);
    g_autoptr(GString) text = g_string_new(NULL);
    hs_append_line(text, "%s", verdict->headline);
    g_auto(GStrv) remarks = hs_verdict_remarks(verdict);
    for (char **remark = remarks; *remark; remark++)
        hs_append_line(text, "%s", *remark);
    for (const char *const *note = verdict->notes; *note; note++)
        hs_append_line(text, "Note: %s", *note);
    for (uint32_t i = 0; i < verdict->leaks.count; i++)
        append_growth(text, &verdict->leaks.items[i], "Leak", i + 1);
    for (uint32_t i = 0; i < verdict->unexplained.count; i++)
        append_growth(text, &verdict->unexplained.items[i], "Unexplained growth", i + 1);
    append_others(text, verdict->others);
    return hs_output_text(text, error);
}

static int run(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    if (hs_reading.type && g_ascii_strcasecmp(hs_reading.type, "inuse_space") != 0)
        return !hs_fail_usage(error, "--type %s: leaks are judged by inuse_space", hs_reading.type);
    hs_history_keep_memory();
    g_autoptr(hs_verdict) verdict =
        hs_check_output(false, error) ? hs_verdict_of_folder(arguments[0], &hs_reading.filter, &hs_scope, false, error)
                                      : NULL;
    return !verdict || !print_verdict(verdict, error) || (fail && hs_verdict_is_alarm(verdict));
}

static const struct hs_command command = {
    .name = "leaks",
    .arguments = "FOLDER",
    .summary = "Tell leaks from warm-ups and spikes, by the whole history of a service",
    .details = "FOLDER is the --out of a run, whose processes are all judged, or the folder of one process.\n\n"
               "Example:\n  heapsip leaks heapsip-out\n  heapsip leaks --fail --json --since 2h heapsip-out\n",
    .options = {options, hs_scope_options, hs_selection_options, hs_json_options, hs_output_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
HS_REGISTER_COMMAND(command);
