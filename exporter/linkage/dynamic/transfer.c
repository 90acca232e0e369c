/* Transfers through libcurl. */
#include "exporter/http/transfer.h"

#define CURL_DISABLE_TYPECHECK /* it turns the functions of the table into macros */
#include <curl/curl.h>

#include "exporter/base/thread.h"
#include "exporter/linkage/dynamic/library.h"

#define FUNCTIONS(X) \
    X(curl_global_init) \
    X(curl_easy_init) \
    X(curl_easy_setopt) \
    X(curl_easy_perform) \
    X(curl_easy_getinfo) \
    X(curl_easy_strerror) \
    X(curl_easy_cleanup) \
    X(curl_slist_append) \
    X(curl_slist_free_all)

static struct {
    FUNCTIONS(HS_LIBRARY_FIELD)
} curl;

bool hs_client_load(GError **error)
{
    static const char *const names[] = {FUNCTIONS(HS_LIBRARY_NAME) NULL};
    static GMutex mutex;
    static bool loaded;
    HS_LOCK_FOR_SCOPE(&mutex);
    if (!loaded && hs_library_load("libcurl.so.4", "libcurl4", names, &curl, error))
        loaded = curl.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK || hs_fail(error, "libcurl cannot start");
    return loaded;
}

static size_t receive(char *data, size_t unit, size_t count, void *context)
{
    struct hs_transfer *transfer = context;
    size_t size = MIN(unit * count, transfer->request->most_answer_bytes - transfer->received->len);
    g_string_append_len(transfer->received, data, (gssize)size);
    transfer->too_large = size < unit * count;
    return size;
}

static int is_cancelled(void *context, G_GNUC_UNUSED curl_off_t to_get, G_GNUC_UNUSED curl_off_t got,
                        G_GNUC_UNUSED curl_off_t to_send, G_GNUC_UNUSED curl_off_t sent)
{
    const struct hs_transfer *transfer = context;
    return transfer->request->cancelled && g_atomic_int_get(transfer->request->cancelled);
}

static void configure(CURL *handle, struct hs_transfer *transfer)
{
    const struct hs_request *request = transfer->request;
    curl.curl_easy_setopt(handle, CURLOPT_URL, request->url);
    curl.curl_easy_setopt(handle, CURLOPT_USERAGENT, HS_USER_AGENT);
    curl.curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)HS_CONNECT_SECONDS);
    curl.curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)(request->seconds * 1000));
    curl.curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl.curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl.curl_easy_setopt(handle, CURLOPT_XFERINFODATA, transfer);
    curl.curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    if (transfer->direct)
        curl.curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
    if (transfer->ca_file) {
        curl.curl_easy_setopt(handle, CURLOPT_CAINFO, transfer->ca_file);
        curl.curl_easy_setopt(handle, CURLOPT_CAPATH, (char *)NULL); /* or the system's folder is trusted too */
    }
    if (request->body) {
        curl.curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)g_bytes_get_size(request->body));
        curl.curl_easy_setopt(handle, CURLOPT_POSTFIELDS, g_bytes_get_data(request->body, NULL));
        return;
    }
    curl.curl_easy_setopt(handle, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)request->most_answer_bytes);
    /* libcurl keeps the Authorization header from other hosts. */
    curl.curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl.curl_easy_setopt(handle, CURLOPT_MAXREDIRS, (long)HS_MOST_REDIRECTS);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl.curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR, transfer->secure ? "https" : "http,https");
#else
    curl.curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS,
                          (long)(CURLPROTO_HTTPS | (transfer->secure ? 0 : CURLPROTO_HTTP)));
#endif
}

static void read_outcome(CURL *handle, CURLcode result, struct hs_transfer *transfer, struct hs_response *answer)
{
    long status = 0;
    curl_off_t retry_after = 0;
    const char *type = NULL;
    curl.curl_easy_getinfo(handle, CURLINFO_CONTENT_TYPE, &type);
    curl.curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    curl.curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
    answer->status = (int)status;
    answer->untrusted = result == CURLE_PEER_FAILED_VERIFICATION;
    answer->retry_after_seconds = (double)retry_after;
    transfer->content_type = g_strdup(type);
    transfer->too_large |= result == CURLE_FILESIZE_EXCEEDED;
}

bool hs_transfer_perform(struct hs_transfer *transfer, struct hs_response *answer, GError **error)
{
    CURL *handle = curl.curl_easy_init();
    if (!handle)
        return hs_fail(error, "libcurl cannot start");
    struct curl_slist *headers = NULL;
    for (guint i = 0; i < transfer->headers->len; i++)
        headers = curl.curl_slist_append(headers, transfer->headers->pdata[i]);
    char cause[CURL_ERROR_SIZE] = "";
    configure(handle, transfer);
    curl.curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl.curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, cause);
    CURLcode result = curl.curl_easy_perform(handle);
    read_outcome(handle, result, transfer, answer);
    curl.curl_easy_cleanup(handle);
    curl.curl_slist_free_all(headers);
    return result == CURLE_OK || hs_fail(error, "%s", *cause ? cause : curl.curl_easy_strerror(result));
}
