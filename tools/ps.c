#include "exporter/base/text.h"
#include "exporter/ledger/inspect.h"
#include "tools/reading.h"
#include "tools/recording_options.h"

#define STATUS(statuses, index) (&g_array_index(statuses, struct hs_process_status, index))

static json_t *as_json(const GArray *statuses)
{
    json_t *living = json_array(), *ended = json_array();
    for (guint i = 0; i < statuses->len; i++) {
        const struct hs_process_status *status = STATUS(statuses, i);
        json_t *entry =
            json_pack("{si so so sI sI sI sI so sb}", "pid", status->pid, "name", hs_json_text(status->name), "command",
                      hs_json_text(status->command), "live_bytes", (json_int_t)status->live_bytes, "peak_bytes",
                      (json_int_t)status->peak_bytes, "mapped_bytes", (json_int_t)status->mapped_bytes, "sample_bytes",
                      (json_int_t)status->interval, "out", hs_json_text(status->out), "collected", status->served);
        if (status->rss)
            json_object_set_new(entry, "rss", json_integer((json_int_t)status->rss));
        if (status->alive)
            json_object_set_new(entry, "seconds", json_real((double)status->elapsed / 1e9));
        if (status->fault)
            json_object_set_new(entry, "fault", hs_json_text(status->fault));
        json_array_append_new(status->alive ? living : ended, entry);
    }
    return json_pack("{so so}", "processes", living, "ended", ended);
}

static void append_table(GString *text, const GArray *statuses)
{
    for (guint i = 0; i < statuses->len; i++) {
        const struct hs_process_status *status = STATUS(statuses, i);
        if (!status->alive)
            continue;
        if (text->len == 0)
            hs_append_line(text, "%8s  %-20s %9s %9s %9s %9s  %s", "PID", "NAME", "LIVE", "PEAK", "RSS", "AGE", "OUT");
        hs_append_line(text, "%8d  %-20s %9s %9s %9s %9s  %s%s", status->pid, status->name,
                       hs_format_bytes((double)status->live_bytes).text,
                       hs_format_bytes((double)status->peak_bytes).text,
                       status->rss ? hs_format_bytes((double)status->rss).text : "-",
                       hs_format_seconds((double)status->elapsed / 1e9).text, status->out,
                       status->served ? "" : " (no collector)");
    }
    if (text->len == 0)
        hs_append_line(text, "No process runs under heapsip.");
}

static void append_troubles(GString *text, const GArray *statuses, const char *ledgers)
{
    g_autoptr(GHashTable) told = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *option = ledgers ? g_strconcat(" --ledgers ", ledgers, NULL) : g_strdup("");
    for (guint i = 0; i < statuses->len; i++) {
        const struct hs_process_status *status = STATUS(statuses, i);
        if (status->fault && status->served && g_hash_table_add(told, status->fault))
            hs_append_line(text, "Fault: %s", status->fault);
        if (!status->alive && !status->served && g_hash_table_add(told, status->out))
            hs_append_line(text, "Dead processes wait for `heapsip collect --once --out %s%s`.", status->out, option);
    }
}

static int list(int count G_GNUC_UNUSED, char **arguments G_GNUC_UNUSED, GError **error)
{
    g_auto(hs_recording_options) given = {0};
    if (!hs_check_output(false, error) || !hs_read_ledgers_option(&given, error))
        return HS_ERROR_USAGE;
    g_autoptr(GArray) statuses = hs_list_processes(given.ledgers, error);
    if (!statuses)
        return HS_ERROR_FAILED;
    if (hs_output_is_json())
        return !hs_output_json(as_json(statuses), error);
    g_autoptr(GString) text = g_string_new(NULL);
    append_table(text, statuses);
    append_troubles(text, statuses, given.ledgers);
    return !hs_output_text(text, error);
}

static const struct hs_command command = {
    .name = "ps",
    .arguments = "",
    .summary = "List the processes that are being profiled",
    .details = "It also shows the faults of their collectors, and what dead processes have left unwritten.\n\n"
               "Example:\n  heapsip ps\n  heapsip ps --json --ledgers /shared/ledgers\n",
    .options = {hs_ledgers_options, hs_json_options, hs_output_options},
    .run = list,
};
HS_REGISTER_COMMAND(command);
