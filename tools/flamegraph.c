#include "exporter/render/flamegraph.h"

#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/save.h"
#include "tools/reading.h"

static char *title;

static const GOptionEntry options[] = {
    {"title", 0, 0, G_OPTION_ARG_FILENAME, &title, "The heading, in place of the program's name", "TEXT"},
    {0},
};

static int run(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    const char *path = hs_reading.output ? hs_reading.output : "flamegraph.html";
    struct hs_flamegraph_options settings = {.format = HS_FLAMEGRAPH_SVG, .title = title, .filter = &hs_reading.filter};
    if (strcmp(path, "-") != 0 && !hs_flamegraph_format_of(path, &settings.format))
        return hs_fail_usage(error, "%s: the name must end in .svg or .html", path);

    g_autofree char *source = NULL;
    g_autoptr(hs_profile) profile = hs_read_source(arguments[0], &source, error);
    if (!profile)
        return HS_ERROR_FAILED;
    g_autofree char *file = g_path_get_basename(source);
    if (!title && !hs_profile_fact(profile, "name"))
        settings.title = file;
    g_autoptr(GString) page = hs_flamegraph(profile, &settings);
    if (!hs_save_bytes(path, page->str, page->len, error))
        return HS_ERROR_FAILED;
    if (!hs_reading.output)
        hs_say("wrote %s", path);
    return 0;
}

static const struct hs_command command = {
    .name = "flamegraph",
    .arguments = "SOURCE",
    .summary = "Draw a profile as an interactive flame graph",
    .details = "SOURCE is a profile, a folder of them, a URL, or - for standard input.\n"
               "The output is one file that needs no network: F.html (flamegraph.html without -o), or F.svg, which is\n"
               "also a still picture. `-o -` prints SVG.\n\n"
               "Example:\n  heapsip flamegraph heapsip-out -o heap.svg\n",
    .options = {hs_output_options, hs_selection_options, options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
HS_REGISTER_COMMAND(command);
