#include "exporter/symbols/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "exporter/base/library.h"
#include "exporter/base/text.h"

#define FUNCTIONS(X) \
    X(debuginfod_begin) \
    X(debuginfod_set_progressfn) \
    X(debuginfod_find_debuginfo) \
    X(debuginfod_find_executable)

static struct {
    FUNCTIONS(HS_LIBRARY_FIELD)
} library;

static debuginfod_client *client;
static bool given_up;
static char *progress_text;

void hs_debuginfod_prepare(void)
{
    /* libdebuginfod would wait three times 90 s for a silent server, and for ever for a slow one. */
    g_setenv(DEBUGINFOD_TIMEOUT_ENV_VAR, "15", false);
    g_setenv(DEBUGINFOD_MAXTIME_ENV_VAR, "300", false);
    g_setenv(DEBUGINFOD_RETRY_LIMIT_ENV_VAR, "0", false);
}

/* A result other than 0 ends the transfer. */
static int show_progress(debuginfod_client *asking G_GNUC_UNUSED, long done, long total)
{
    bool measured = total > 0 && done >= 0;
    hs_progress(progress_text, measured ? done : 0, measured ? total : 1);
    return given_up;
}

static bool start_client(void)
{
    static const char *const names[] = {FUNCTIONS(HS_LIBRARY_NAME) NULL};
    if (client || given_up)
        return client != NULL;
    g_autoptr(GError) error = NULL;
    if (hs_library_load("libdebuginfod.so.1", "libdebuginfod1", names, &library, &error))
        client = library.debuginfod_begin();
    given_up = !client;
    if (client)
        library.debuginfod_set_progressfn(client, show_progress);
    else
        hs_say("DEBUGINFOD_URLS is not used: %s", error ? error->message : "libdebuginfod did not start");
    return client != NULL;
}

struct hs_elf_file *hs_debuginfod_fetch(enum hs_download kind, const char *build_id, const char *name)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!servers || !*servers || !start_client())
        return NULL;
    g_autofree char *printable = hs_printable(name), *path = NULL;
    progress_text = g_strdup_printf("downloading symbols for %s", printable);
    int descriptor = (kind == HS_DOWNLOAD_PROGRAM
                          ? library.debuginfod_find_executable
                          : library.debuginfod_find_debuginfo)(client, (const unsigned char *)build_id, 0, &path);
    hs_progress(progress_text, 1, 1);
    g_clear_pointer(&progress_text, g_free);
    if (descriptor >= 0) {
        close(descriptor);
        struct hs_elf_file *file = hs_elf_file_open(path, build_id);
        if (!file)
            hs_say("%s, from debuginfod, is not a file of %s; delete it to ask again", path, name);
        return file;
    }
    if (descriptor != -ENOENT && !given_up) {
        given_up = true;
        hs_say("debuginfod gave no symbols for %s (%s), and is not asked again; check DEBUGINFOD_URLS, or allow more "
               "seconds with DEBUGINFOD_TIMEOUT",
               name, g_strerror(-descriptor));
    }
    return NULL;
}
