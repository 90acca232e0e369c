/* heapsip holders: which roots keep the memory alive. */
#include <string.h>

#include "exporter/formats/save.h"
#include "exporter/holders/live/question.h"
#include "exporter/proc/confined.h"
#include "exporter/render/flamegraph.h"
#include "profiler/ledger/settings.h"
#include "tools/holders_output.h"

static char *site;
static int rows = 20;
static char *longest_pause, *room, *program;

static const GOptionEntry options[] = {
    {"site", 0, 0, G_OPTION_ARG_FILENAME, &site, "Trace what the matching functions allocated to its holders", "RE"},
    {"rows", 'n', 0, G_OPTION_ARG_INT, &rows, "Show this many rows (20); 0 shows all", "N"},
    {"longest-pause", 0, 0, G_OPTION_ARG_STRING, &longest_pause, "Give up rather than pause the process for longer",
     "TIME"},
    {"room", 0, 0, G_OPTION_ARG_STRING, &room, "Give up rather than take more memory", "SIZE"},
    {"exe", 0, 0, G_OPTION_ARG_FILENAME, &program, "The program that the core file is of", "FILE"},
    HS_OWN_OPTION,
    HS_SKIP_OPTION,
    {0},
};

static bool read_limits(struct hs_scan_limits *limits, GError **error)
{
    uint64_t nanoseconds = 0;
    if (longest_pause && (!hs_parse_time(longest_pause, &nanoseconds) || nanoseconds == 0))
        return hs_fail_usage(error, "--longest-pause: %s is not a time above zero, such as 200ms", longest_pause);
    limits->longest_pause = (double)nanoseconds / 1e9;
    if (room && (!hs_parse_size(room, &limits->room) || limits->room == 0))
        return hs_fail_usage(error, "--room: %s is not a size above zero, such as 2G", room);
    return true;
}

static bool wants_tree(void)
{
    return hs_output_is_picture() || hs_output_is_profile();
}

static struct hs_holders *ask_core(const char *path, GError **error)
{
    struct hs_scan_limits limits = {0};
    if (!read_limits(&limits, error))
        return NULL;
    hs_volunteer_for_oom_kill();
    g_autoptr(hs_capture) capture = hs_capture_core(path, program, limits, error);
    return capture ? hs_holders_answer(capture, (struct hs_question){.wants_tree = wants_tree()}, error) : NULL;
}

static struct hs_holders *ask(const char *subject, GError **error)
{
    bool is_process = *subject && subject[strspn(subject, "0123456789")] == 0;
    guint64 pid;
    if (is_process && program) {
        g_set_error(error, HS_ERROR, HS_ERROR_USAGE, "--exe is for a core file, and %s is a process id", subject);
        return NULL;
    }
    if (!is_process && !site && (program || hs_may_be_core(subject)))
        return ask_core(subject, error);
    if (!is_process && !site)
        return hs_holders_of_crash_dump(subject, error);
    if (!g_ascii_string_to_unsigned(subject, 10, 1, G_MAXINT, &pid, NULL)) {
        g_set_error(error, HS_ERROR, HS_ERROR_USAGE, "%s: is not a process id%s", subject,
                    is_process ? "" : ", which --site needs");
        return NULL;
    }
    /* A name pasted from `heapsip leaks` is often no valid expression, or one that does not match itself. */
    g_autofree char *valid = site ? g_utf8_make_valid(site, -1) : NULL;
    g_autofree char *literal = site ? g_regex_escape_string(valid, -1) : NULL;
    g_autofree char *either = site ? g_strdup_printf("%s|%s", literal, valid) : NULL;
    g_autoptr(GRegex) pattern = site ? g_regex_new(either, 0, 0, NULL) ?: g_regex_new(literal, 0, 0, NULL) : NULL;
    struct hs_scan_limits limits = {0};
    if (!read_limits(&limits, error))
        return NULL;
    hs_volunteer_for_oom_kill();
    g_autoptr(hs_capture) capture = hs_capture_process((int)pid, limits, site != NULL, error);
    return capture ? hs_holders_answer(capture, (struct hs_question){pattern, wants_tree()}, error) : NULL;
}

static bool save_tree(const struct hs_holders *holders, GError **error)
{
    g_autofree char *title = g_strdup_printf("Who holds the memory of %s", holders->subject);
    struct hs_flamegraph_options picture = {
        .title = title, .subtitle = "Each box keeps those below it alive", .shows_holders = true};
    if (!hs_flamegraph_format_of(hs_reading.output, &picture.format))
        return hs_output_profile(holders->tree, error);
    g_autoptr(GString) text = hs_flamegraph(holders->tree, &picture);
    return hs_save_bytes(hs_reading.output, text->str, text->len, error);
}

static int run(G_GNUC_UNUSED int count, char **arguments, GError **error)
{
    if (rows < 0)
        return hs_fail_usage(error, "--rows: %d is negative", rows);
    g_autoptr(hs_holders) holders = hs_check_output(true, error) ? ask(arguments[0], error) : NULL;
    if (!holders)
        return 1;
    /* The answer cost a pause, so it is printed even if the file then cannot be written. */
    g_autoptr(GString) table = hs_holders_table(holders, rows ? (unsigned)rows : G_MAXUINT, site != NULL);
    bool printed = hs_output_is_json() ? hs_output_json(hs_holders_json(holders), error) : hs_output_text(table, error);
    return !(printed && (!wants_tree() || save_tree(holders, error)));
}

static const struct hs_command command = {
    .name = "holders",
    .arguments = "PID|CORE|ERLANG_CRASH_DUMP",
    .summary = "Show which variables, threads or Erlang processes keep the memory alive",
    .details = "A process is paused while its memory is copied, which needs ptrace permission. It need not run under\n"
               "heapsip; if it does, each holder also says where its memory was allocated.\n"
               "-o takes .svg or .html for a flame graph of what holds what, and .pb.gz for pprof.\n\n"
               "Examples:\n"
               "  heapsip holders 4242\n"
               "  heapsip holders 4242 --site make_buffer\n"
               "  heapsip holders core.4242 --exe ./server --symbols libraries/\n"
               "  heapsip holders erl_crash.dump -o holders.html\n",
    .options = {options, hs_symbols_options, hs_json_options, hs_output_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
HS_REGISTER_COMMAND(command);
