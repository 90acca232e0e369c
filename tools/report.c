#include "exporter/render/report.h"

#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/save.h"
#include "tools/reading.h"
#include "tools/scope.h"

static int run(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    const char *path = hs_reading.output ? hs_reading.output : "report.html";
    if (strcmp(path, "-") != 0 && !hs_has_extension(path, ".html") && !hs_has_extension(path, ".htm"))
        return hs_fail_usage(error, "%s: the name must end in .html", path);
    if (hs_reading.type && g_ascii_strcasecmp(hs_reading.type, "inuse_space") != 0)
        return hs_fail_usage(error, "--type: a report is about live bytes; its flame graphs switch to any other type");

    hs_history_keep_memory();
    /* The report names any damaged files, so the verdict does not. */
    hs_progress("judging", 0, 1);
    g_autoptr(hs_verdict) verdict = hs_verdict_of_folder(arguments[0], &hs_reading.filter, &hs_scope, true, error);
    hs_progress("judging", 1, 1);
    const struct hs_report_options options = {.folder = arguments[0], .filter = &hs_reading.filter, .scope = &hs_scope};
    g_autoptr(GString) page = verdict ? hs_report(verdict, &options, error) : NULL;
    if (!page || !hs_save_bytes(path, page->str, page->len, error))
        return HS_ERROR_FAILED;
    if (!hs_reading.output)
        hs_say("wrote %s", path);
    return 0;
}

static const struct hs_command command = {
    .name = "report",
    .arguments = "FOLDER",
    .summary = "Put the verdict, a timeline and flame graphs on one page",
    .details = "FOLDER is the --out of a run, whose processes are all judged, or the folder of one process.\n"
               "The page (report.html without -o) is one file that needs no network, fit to attach to a ticket.\n\n"
               "Example:\n  heapsip report heapsip-out -o report.html\n",
    .options = {hs_output_options, hs_scope_options, hs_selection_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
HS_REGISTER_COMMAND(command);
