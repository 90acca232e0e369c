#include "exporter/symbols/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/symbols/download.h"

static bool given_up;

void hs_debuginfod_prepare(void)
{
    /* libdebuginfod would wait three times 90 s for a silent server, and for ever for a slow one. */
    g_setenv(DEBUGINFOD_TIMEOUT_ENV_VAR, "15", false);
    g_setenv(DEBUGINFOD_MAXTIME_ENV_VAR, "300", false);
    g_setenv(DEBUGINFOD_RETRY_LIMIT_ENV_VAR, "0", false);
}

static bool start_client(void)
{
    g_autoptr(GError) error = NULL;
    if (!given_up && !hs_download_start(&error)) {
        given_up = true;
        hs_say("DEBUGINFOD_URLS is not used: %s", error->message);
    }
    return !given_up;
}

/* As debuginfod-client-config(7) describes it. */
static char *path_in_cache(enum hs_download kind, const char *build_id)
{
    g_autofree char *older = g_build_filename(g_get_home_dir(), ".debuginfod_client_cache", NULL);
    g_autofree char *usual = g_build_filename(g_get_user_cache_dir(), "debuginfod_client", NULL);
    const char *cache = getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR) ?: g_file_test(older, G_FILE_TEST_EXISTS) ? older : usual;
    return g_build_filename(cache, build_id, kind == HS_DOWNLOAD_PROGRAM ? "executable" : "debuginfo", NULL);
}

static int download(enum hs_download kind, const char *build_id, const char *name, char **path)
{
    g_autofree char *printable = hs_printable(name), *text = g_strconcat("downloading symbols for ", printable, NULL);
    int failure = hs_download(kind, build_id, text, path);
    hs_progress(text, 1, 1);
    if (failure != ETIME)
        return failure;
    /* libdebuginfod takes a cancelled request for "not found", and leaves an empty file that says so for 10 minutes. */
    g_autofree char *mark = path_in_cache(kind, build_id);
    struct stat status;
    if (stat(mark, &status) == 0 && status.st_size == 0)
        unlink(mark);
    return failure;
}

struct hs_elf_file *hs_debuginfod_fetch(enum hs_download kind, const char *build_id, const char *name)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!servers || !*servers)
        return NULL;
    g_autofree char *path = NULL;
    if (!start_client())
        return hs_elf_file_open(path = path_in_cache(kind, build_id), build_id);
    int failure = download(kind, build_id, name, &path);
    if (!failure) {
        struct hs_elf_file *file = hs_elf_file_open(path, build_id);
        if (!file)
            hs_say("%s, from debuginfod, does not belong to %s; delete it to ask again", path, name);
        return file;
    }
    if (failure != ENOENT && failure != EFBIG) {
        given_up = true;
        hs_say("debuginfod gave no symbols for %s (%s), and is not asked again; check DEBUGINFOD_URLS%s", name,
               g_strerror(failure),
               failure == ETIME ? ", or allow more seconds with DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME" : "");
    }
    return NULL;
}
