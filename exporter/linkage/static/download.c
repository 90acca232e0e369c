/* Downloads through the system's debuginfod-find, since a static program cannot load libdebuginfod. */
#include "exporter/symbols/download.h"

#include <errno.h>

#include "exporter/base/text.h"

#define PROGRAM "debuginfod-find"

bool hs_download_start(GError **error)
{
    g_autofree char *program = g_find_program_in_path(PROGRAM);
    return program || hs_fail(error, "this build of heapsip uses libdebuginfod through the command " PROGRAM
                                     ", which is not on the PATH; install the package that has it");
}

/* The program ends its complaint with the text of an error number. */
static int error_number_in(const char *complaint)
{
    for (int number = 1; number <= EHWPOISON; number++)
        if (g_str_has_suffix(complaint, g_strerror(number)))
            return number;
    return EIO;
}

int hs_download(enum hs_download kind, const char *build_id, const char *progress_text, char **path)
{
    const char *command[] = {PROGRAM, kind == HS_DOWNLOAD_PROGRAM ? "executable" : "debuginfo", build_id, NULL};
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", true);
    g_autofree char *complaint = NULL;
    hs_progress(progress_text, 0, 1);
    if (!g_spawn_sync(NULL, (char **)command, environment, G_SPAWN_SEARCH_PATH, NULL, NULL, path, &complaint, NULL,
                      NULL))
        return ENOEXEC;
    return *g_strchomp(*path) ? 0 : error_number_in(g_strchomp(complaint));
}
