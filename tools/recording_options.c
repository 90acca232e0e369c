#include "tools/recording_options.h"

#include <string.h>

#include "exporter/base/folder.h"

enum { LEDGERS, OUT, EVERY, KEEP, SAMPLE_BYTES, BUDGET, COLLECTOR, LONGEST_PAUSE, TEXT_COUNT };

static struct {
    const char *option, *variable;
    char *value;
} texts[TEXT_COUNT] = {
    [LEDGERS] = {"--ledgers", "HEAPSIP_LEDGERS", NULL},
    [OUT] = {"--out", "HEAPSIP_OUT", NULL},
    [EVERY] = {"--every", "HEAPSIP_EVERY", NULL},
    [KEEP] = {"--keep", "HEAPSIP_KEEP", NULL},
    [SAMPLE_BYTES] = {"--sample-bytes", "HEAPSIP_SAMPLE_BYTES", NULL},
    [BUDGET] = {"--budget", "HEAPSIP_BUDGET", NULL},
    [COLLECTOR] = {"--collector", "HEAPSIP_COLLECTOR", NULL},
    [LONGEST_PAUSE] = {"--longest-pause", "HEAPSIP_LONGEST_PAUSE", NULL},
};
static gboolean quiet, small_objects, holders;
static GError *complaint;

#define LEDGERS_OPTION \
    { \
        "ledgers", 0, 0, G_OPTION_ARG_FILENAME, &texts[LEDGERS].value, \
            "Where live state is kept (default: a private folder on tmpfs)", "DIR" \
    }

const GOptionEntry hs_ledgers_options[] = {LEDGERS_OPTION, G_OPTION_ENTRY_NULL};

const GOptionEntry hs_collecting_options[] = {
    {"out", 0, 0, G_OPTION_ARG_FILENAME, &texts[OUT].value, "Where profiles go (default: " HS_DEFAULT_OUT ")", "DIR"},
    {"every", 0, 0, G_OPTION_ARG_FILENAME, &texts[EVERY].value, "Time between profiles (default: 60s)", "TIME"},
    {"keep", 0, 0, G_OPTION_ARG_FILENAME, &texts[KEEP].value, "Disk cap, held by thinning (default: 200M)", "SIZE"},
    {"holders", 0, 0, G_OPTION_ARG_NONE, &holders, "Once a leak is found, pause the process and find what holds it",
     NULL},
    {"longest-pause", 0, 0, G_OPTION_ARG_FILENAME, &texts[LONGEST_PAUSE].value,
     "For --holders, which skips a scan that needs more (default: 1s)", "TIME"},
    LEDGERS_OPTION,
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print no summary; faults are still told", NULL},
    G_OPTION_ENTRY_NULL,
};

const GOptionEntry hs_sampling_options[] = {
    {"sample-bytes", 0, 0, G_OPTION_ARG_FILENAME, &texts[SAMPLE_BYTES].value,
     "Mean bytes between samples; 1 records all (default: 512K)", "SIZE"},
    {"budget", 0, 0, G_OPTION_ARG_FILENAME, &texts[BUDGET].value,
     "Share of a core that samples may cost (default: 1, or 0, off, with --sample-bytes)", "PERCENT"},
    {"small-objects", 0, 0, G_OPTION_ARG_NONE, &small_objects,
     "Sample the small objects of Ruby and Python all the time", NULL},
    {"collector", 0, 0, G_OPTION_ARG_FILENAME, &texts[COLLECTOR].value,
     "With none, leave the work to `heapsip collect` (default: auto)", "auto|none"},
    G_OPTION_ENTRY_NULL,
};

static void complain(const char *variable, const char *value, const char *expected)
{
    const char *name = variable;
    for (size_t i = 0; i < TEXT_COUNT; i++)
        if (texts[i].value && strcmp(texts[i].variable, variable) == 0)
            name = texts[i].option;
    if (!complaint)
        (void)hs_fail_usage(&complaint, "%s: `%s` is not %s", name, value, expected);
}

static const char *nonempty_variable(const char *variable, const char *fallback)
{
    const char *value = g_getenv(variable);
    return value && *value ? value : fallback;
}

static bool is_quiet_by_variable(void)
{
    g_autofree char *value = g_strstrip(g_ascii_strdown(nonempty_variable("HEAPSIP_QUIET", "0"), -1));
    if (g_strv_contains((const char *[]){"1", "on", "yes", "true", NULL}, value))
        return true;
    if (!g_strv_contains((const char *[]){"0", "off", "no", "false", NULL}, value))
        complain("HEAPSIP_QUIET", value, "1 or 0");
    return false;
}

bool hs_read_ledgers_option(struct hs_recording_options *options, GError **error)
{
    const char *ledgers = texts[LEDGERS].value ? texts[LEDGERS].value : nonempty_variable("HEAPSIP_LEDGERS", NULL);
    return !ledgers || (options->ledgers = hs_make_absolute(ledgers, error));
}

bool hs_read_recording_options(struct hs_recording_options *options, bool lenient, GError **error)
{
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        if (texts[i].value && !*texts[i].value)
            return hs_fail_usage(error, "%s: the value is empty", texts[i].option);
        if (texts[i].value)
            g_setenv(texts[i].variable, texts[i].value, true);
    }
    if (small_objects)
        g_setenv("HEAPSIP_SMALL_OBJECTS", "1", true);
    if (holders)
        g_setenv("HEAPSIP_HOLDERS", "1", true);
    options->quiet = quiet || is_quiet_by_variable();
    options->every_given = nonempty_variable(texts[EVERY].variable, NULL);
    options->keep_given = nonempty_variable(texts[KEEP].variable, NULL);
    hs_settings_read(&options->settings, g_getenv, complain);
    if (complaint && !lenient) {
        g_propagate_error(error, g_steal_pointer(&complaint));
        return false;
    }
    options->out = hs_make_absolute(nonempty_variable("HEAPSIP_OUT", HS_DEFAULT_OUT), error);
    return options->out && hs_read_ledgers_option(options, error);
}

bool hs_read_pid(const char *argument, pid_t *pid, GError **error)
{
    g_autofree char *text = g_strstrip(g_strdup(argument));
    gint64 number;
    if (!g_ascii_string_to_signed(text, 10, 1, G_MAXINT, &number, NULL))
        return hs_fail_usage(error, "`%s` is not a process id", text);
    *pid = (pid_t)number;
    return true;
}

void hs_recording_options_clear(struct hs_recording_options *options)
{
    g_free(options->out);
    g_free(options->ledgers);
}
