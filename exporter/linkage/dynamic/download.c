/* Downloads through libdebuginfod. */
#include "exporter/symbols/download.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/linkage/dynamic/library.h"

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

/* The one request under way. */
static struct {
    const char *progress_text;
    int64_t answer_by; /* by g_get_monotonic_time */
    bool cancelled;
} request;

/* A result of true ends the request. libdebuginfod's own timeout begins only once it has a connection, which it never
 * gets behind a firewall that drops packets. It has a URL from the first byte of an answer. */
static int watch_request(debuginfod_client *asking, long done, long total)
{
    bool measured = total > 0 && done >= 0;
    hs_progress(request.progress_text, measured ? done : 0, measured ? total : 1);
    request.cancelled = !library.debuginfod_get_url(asking) && g_get_monotonic_time() > request.answer_by;
    return request.cancelled;
}

bool hs_download_start(GError **error)
{
    static const char *const names[] = {FUNCTIONS(HS_LIBRARY_NAME) NULL};
    if (client)
        return true;
    if (!hs_library_load("libdebuginfod.so.1", "libdebuginfod1", names, &library, error))
        return false;
    client = library.debuginfod_begin();
    if (!client)
        return hs_fail(error, "libdebuginfod did not start");
    library.debuginfod_set_progressfn(client, watch_request);
    return true;
}

int hs_download(enum hs_download kind, const char *build_id, const char *progress_text, char **path)
{
    int64_t seconds = MIN(g_ascii_strtoll(getenv(DEBUGINFOD_TIMEOUT_ENV_VAR) ?: "", NULL, 10), INT_MAX);
    request = (typeof(request)){progress_text,
                                seconds > 0 ? g_get_monotonic_time() + seconds * G_USEC_PER_SEC : INT64_MAX, false};
    int result = (kind == HS_DOWNLOAD_PROGRAM ? library.debuginfod_find_executable : library.debuginfod_find_debuginfo)(
        client, (const unsigned char *)build_id, 0, path);
    if (result < 0)
        return request.cancelled ? ETIME : -result;
    close(result);
    return 0;
}
