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
    X(debuginfod_get_url) \
    X(debuginfod_find_debuginfo) \
    X(debuginfod_find_executable)

static struct {
    FUNCTIONS(HS_LIBRARY_FIELD)
} library;

static debuginfod_client *client;
static bool given_up;

/* The one request under way. */
static struct {
    const char *progress_text;
    int64_t answer_by; /* by g_get_monotonic_time */
    bool cancelled;
} request;

void hs_debuginfod_prepare(void)
{
    /* libdebuginfod would wait three times 90 s for a silent server, and for ever for a slow one. */
    g_setenv(DEBUGINFOD_TIMEOUT_ENV_VAR, "15", false);
    g_setenv(DEBUGINFOD_MAXTIME_ENV_VAR, "300", false);
    g_setenv(DEBUGINFOD_RETRY_LIMIT_ENV_VAR, "0", false);
}

/* A result of true ends the request. libdebuginfod's own timeout begins only once it has a connection, which it never
 * gets behind a firewall that drops packets. It has a URL from the first byte of an answer. */
static int watch_request(debuginfod_client *asking, long done, long total)
{
    bool measured = total > 0 && done >= 0;
    hs_progress(request.progress_text, measured ? done : 0, measured ? total : 1);
    request.cancelled = !library.debuginfod_get_url(asking) && g_get_monotonic_time() > request.answer_by;
    return request.cancelled;
}

static bool start_client(void)
{
    static const char *const names[] = {FUNCTIONS(HS_LIBRARY_NAME) NULL};
    if (client || given_up)
        return !given_up;
    g_autoptr(GError) error = NULL;
    if (hs_library_load("libdebuginfod.so.1", "libdebuginfod1", names, &library, &error))
        client = library.debuginfod_begin();
    given_up = !client;
    if (client)
        library.debuginfod_set_progressfn(client, watch_request);
    else
        hs_say("DEBUGINFOD_URLS is not used: %s", error ? error->message : "libdebuginfod did not start");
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

/* Gives a descriptor, or an error number as a negative. */
static int download(enum hs_download kind, const char *build_id, const char *name, char **path)
{
    g_autofree char *printable = hs_printable(name), *text = g_strconcat("downloading symbols for ", printable, NULL);
    int64_t seconds = MIN(g_ascii_strtoll(getenv(DEBUGINFOD_TIMEOUT_ENV_VAR) ?: "", NULL, 10), INT_MAX);
    request =
        (typeof(request)){text, seconds > 0 ? g_get_monotonic_time() + seconds * G_USEC_PER_SEC : INT64_MAX, false};
    int result = (kind == HS_DOWNLOAD_PROGRAM ? library.debuginfod_find_executable : library.debuginfod_find_debuginfo)(
        client, (const unsigned char *)build_id, 0, path);
    hs_progress(text, 1, 1);
    if (result >= 0 || !request.cancelled)
        return result;
    /* libdebuginfod takes a cancelled request for "not found", and leaves an empty file that says so for ten minutes.
     */
    g_autofree char *mark = path_in_cache(kind, build_id);
    struct stat status;
    if (stat(mark, &status) == 0 && status.st_size == 0)
        unlink(mark);
    return -ETIME;
}

struct hs_elf_file *hs_debuginfod_fetch(enum hs_download kind, const char *build_id, const char *name)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!servers || !*servers)
        return NULL;
    g_autofree char *path = NULL;
    if (!start_client())
        return hs_elf_file_open(path = path_in_cache(kind, build_id), build_id);
    int descriptor = download(kind, build_id, name, &path);
    if (descriptor >= 0) {
        close(descriptor);
        struct hs_elf_file *file = hs_elf_file_open(path, build_id);
        if (!file)
            hs_say("%s, from debuginfod, does not belong to %s; delete it to ask again", path, name);
        return file;
    }
    if (descriptor != -ENOENT && descriptor != -EFBIG) {
        given_up = true;
        hs_say("debuginfod gave no symbols for %s (%s), and is not asked again; check DEBUGINFOD_URLS%s", name,
               g_strerror(-descriptor),
               descriptor == -ETIME ? ", or allow more seconds with DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME" : "");
    }
    return NULL;
}
