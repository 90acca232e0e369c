#include "exporter/launch/runtime_flags.h"

#include <glib.h>
#include <string.h>

#include "exporter/launch/runtime_flags/command.h"

#define RUNTIMES(EACH) EACH(hs_set_erlang_flags)

#define DECLARE(name) void name(const struct hs_command *command);
#define ROW(name) name,

RUNTIMES(DECLARE)
static void (*const runtimes[])(const struct hs_command *command) = {RUNTIMES(ROW)};

enum { MAX_SCRIPT_BYTES = 64 * 1024 };

static char *describe_command(const char *path, char **command)
{
    g_autofree char *words = g_strjoinv(" ", command);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    size_t size = file ? MIN(g_mapped_file_get_length(file), MAX_SCRIPT_BYTES) : 0;
    bool is_script = size > 2 && memcmp(g_mapped_file_get_contents(file), "#!", 2) == 0;
    return g_strdup_printf("%s\n%.*s", words, is_script ? (int)size : 0,
                           is_script ? g_mapped_file_get_contents(file) : "");
}

void hs_set_runtime_flags(const char *path, char **command)
{
    g_autofree char *text = describe_command(path, command);
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
        runtimes[i](&(struct hs_command){path, text});
}
