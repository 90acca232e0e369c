#include <limits.h>
#include <sys/stat.h>

#include "exporter/base/text.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/save.h"
#include "exporter/ledger/inspect.h"
#include "exporter/store/history.h"
#include "tools/reading.h"
#include "tools/recording_options.h"

static bool save_pprof(const struct hs_profile *profile, const char *path, GError **error)
{
    g_autoptr(GBytes) bytes = hs_pprof_write(profile, HS_PPROF_WHOLE);
    return hs_save_bytes(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

/* Any name that asks for no other format gets pprof. */
static bool dump_to_file(pid_t pid, const char *ledgers, GError **error)
{
    g_autoptr(hs_profile) profile = hs_inspect_view(pid, ledgers, hs_filter_wants_mappings(&hs_reading.filter), error);
    g_autofree char *name = g_strdup_printf("process %d", pid);
    if (!profile || !hs_select(profile, name, error))
        return false;
    if (hs_output_is_picture() || hs_output_is_profile())
        return hs_output_profile(profile, error);
    return save_pprof(profile, hs_reading.output, error);
}

/* The folder that a ledger names is never a place to write: the process may have been taken over. */
static char *dump_here(pid_t pid, const char *ledgers, GError **error)
{
    g_autoptr(hs_profile) profile = hs_inspect_view(pid, ledgers, false, error);
    if (!profile)
        return NULL;
    g_autofree char *path = g_strdup_printf("%s.%d.%s.request.pb.gz", hs_profile_fact(profile, "name"), pid,
                                            hs_profile_fact(profile, "elapsed"));
    hs_say("no collector serves process %d, so its profile goes to the current folder", pid);
    return save_pprof(profile, path, error) ? g_steal_pointer(&path) : NULL;
}

static bool dump_to_folder(pid_t pid, const char *ledgers, GError **error)
{
    g_autofree char *path = hs_request_profile(pid, ledgers, error);
    if (g_error_matches(*error, HS_ERROR, HS_NO_COLLECTOR)) {
        g_clear_error(error);
        path = dump_here(pid, ledgers, error);
    }
    if (!path)
        return false;
    if (hs_reading.json)
        return hs_output_json(json_pack("{si so}", "pid", pid, "path", hs_json_text(path)), error);
    g_autoptr(GString) text = g_string_new(NULL);
    hs_append_line(text, "%s", path);
    return hs_output_text(text, error);
}

static int dump(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    g_auto(hs_recording_options) given = {0};
    const struct hs_filter *filter = &hs_reading.filter;
    gint64 pid;
    if (!g_ascii_string_to_signed(g_strstrip(arguments[0]), 10, 1, INT_MAX, &pid, NULL))
        return hs_fail_usage(error, "`%s` is not a process id; `heapsip ps` lists them", arguments[0]);
    if (!hs_reading.output && (hs_reading.type || filter->heap || filter->focus || filter->ignore))
        return hs_fail_usage(error, "--type, --heap, --focus and --ignore need -o FILE");
    if (!hs_read_ledgers_option(&given, error))
        return HS_ERROR_USAGE;
    /* Profiles are private, wherever they go. */
    umask(0077);
    return !(hs_reading.output ? dump_to_file : dump_to_folder)((pid_t)pid, given.ledgers, error);
}

static const struct hs_command command = {
    .name = "dump",
    .arguments = "PID",
    .summary = "Take a profile of a running process now",
    .details = "The process's collector writes a `request` profile beside the others, and its path is printed.\n"
               "With -o the profile goes to FILE alone, which needs no collector.\n\n"
               "Example:\n  heapsip dump 4242\n  heapsip dump 4242 -o now.pb.gz\n",
    .options = {hs_output_options, hs_ledgers_options, hs_json_options, hs_selection_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = dump,
};
HS_REGISTER_COMMAND(command);
