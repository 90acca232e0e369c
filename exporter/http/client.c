#include "exporter/http/client.h"

#define CURL_DISABLE_TYPECHECK /* it turns the functions of the table into macros */
#include <curl/curl.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "exporter/base/library.h"
#include "exporter/base/thread.h"
#include "exporter/http/socket.h"
#include "exporter/http/url.h"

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

enum { CONNECT_SECONDS = 10, MOST_REDIRECTS = 5, SHOWN_ANSWER_CHARACTERS = 200 };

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

static bool take_credentials(struct hs_secret *credentials, const char *user_information, GError **error)
{
    g_autofree char *decoded = g_uri_unescape_string(user_information, "\r\n");
    if (!decoded)
        return hs_fail_usage(error, "the credentials in the URL are not properly percent-encoded");
    credentials->text = g_strconcat(decoded, strchr(decoded, ':') ? "" : ":", NULL);
    return true;
}

bool hs_endpoint_init(struct hs_endpoint *endpoint, const char *url, const char *auth_variable, GError **error)
{
    g_autofree char *typed = g_strstrip(g_strdup(url));
    bool plausible = hs_is_url(typed) && !strpbrk(typed, " \t\r\n");
    g_autoptr(GUri) whole = plausible ? g_uri_parse(typed, G_URI_FLAGS_ENCODED, NULL) : NULL;
    /* An "@" further on means that the password has a character that ends the authority. */
    if (strchr(typed, '@') &&
        (!whole || !g_uri_get_userinfo(whole) || !*g_uri_get_host(whole) || strchr(typed, '@') != strrchr(typed, '@')))
        return hs_fail_usage(error, "not a valid http:// or https:// URL; percent-encode its password");
    if (!whole || !*g_uri_get_host(whole))
        return hs_fail_usage(error, "`%s` is not a valid http:// or https:// URL", typed);
    endpoint->url = g_uri_build(G_URI_FLAGS_ENCODED, g_uri_get_scheme(whole), NULL, g_uri_get_host(whole),
                                g_uri_get_port(whole), g_uri_get_path(whole), g_uri_get_query(whole), NULL);

    const char *ca_file = g_getenv("HEAPSIP_CA_FILE");
    if (ca_file && *ca_file) {
        if (access(ca_file, R_OK) != 0)
            return hs_fail_usage(error, "%s: %s", ca_file, g_strerror(errno));
        endpoint->ca_file = hs_anchor_path(ca_file);
    }
    return g_uri_get_userinfo(whole) ? take_credentials(&endpoint->credentials, g_uri_get_userinfo(whole), error)
                                     : hs_secret_from_environment(&endpoint->credentials, auth_variable, error);
}

void hs_endpoint_clear(struct hs_endpoint *endpoint)
{
    g_clear_pointer(&endpoint->url, g_uri_unref);
    g_clear_pointer(&endpoint->ca_file, g_free);
    hs_secret_clear(&endpoint->credentials);
    hs_secret_clear(&endpoint->tenant);
}

struct transfer {
    const struct hs_request *request;
    GString *received;
    bool too_large;
};

static size_t receive(char *data, size_t unit, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t size = MIN(unit * count, transfer->request->most_answer_bytes - transfer->received->len);
    g_string_append_len(transfer->received, data, (gssize)size);
    transfer->too_large = size < unit * count;
    return size;
}

static int is_cancelled(void *context, G_GNUC_UNUSED curl_off_t to_get, G_GNUC_UNUSED curl_off_t got,
                        G_GNUC_UNUSED curl_off_t to_send, G_GNUC_UNUSED curl_off_t sent)
{
    const struct transfer *transfer = context;
    return transfer->request->cancelled && g_atomic_int_get(transfer->request->cancelled);
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name, const char *value)
{
    g_autofree char *line = value ? g_strconcat(name, ": ", value, NULL) : NULL;
    return line ? curl.curl_slist_append(headers, line) : headers;
}

static void configure(CURL *handle, const struct hs_endpoint *endpoint, struct transfer *transfer)
{
    const struct hs_request *request = transfer->request;
    bool secure = strcmp(g_uri_get_scheme(endpoint->url), "https") == 0;
    curl.curl_easy_setopt(handle, CURLOPT_URL, request->url);
    curl.curl_easy_setopt(handle, CURLOPT_USERAGENT, "heapsip/" HS_VERSION);
    curl.curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)(request->seconds * 1000));
    curl.curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl.curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl.curl_easy_setopt(handle, CURLOPT_XFERINFODATA, transfer);
    curl.curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    if (hs_is_loopback_name(g_uri_get_host(endpoint->url))) /* a proxy would reach its own loopback, not ours */
        curl.curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
    if (endpoint->ca_file) {
        curl.curl_easy_setopt(handle, CURLOPT_CAINFO, endpoint->ca_file);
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
    curl.curl_easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl.curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    curl.curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS, (long)(CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)));
#endif
}

static void read_outcome(CURL *handle, const GString *received, struct hs_response *answer)
{
    long status = 0;
    curl_off_t retry_after = 0;
    const char *type = NULL;
    curl.curl_easy_getinfo(handle, CURLINFO_CONTENT_TYPE, &type);
    curl.curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    curl.curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
    answer->status = (int)status;
    answer->is_page = received->str[strspn(received->str, " \t\r\n")] == '<' ||
                      (received->len && type && g_ascii_strncasecmp(type, "text/html", strlen("text/html")) == 0);
    answer->retry_after_seconds = (double)retry_after;
}

/* Servers and proxies quote requests in their errors. `secrets` ends at its first NULL. */
static bool fail_with_answer(GError **error, int status, GString *answer, const char *const *secrets)
{
    if (status == 401 || status == 403)
        return hs_fail(error, "status %d: the server %s", status,
                       *secrets ? "refused the credentials" : "refused a request without credentials");
    for (; *secrets; secrets++) {
        g_auto(GStrv) parts = g_strsplit_set(*secrets, ": ", 2);
        for (char **part = parts; *part; part++)
            if (**part)
                g_string_replace(answer, *part, "***", 0);
    }
    g_autofree char *valid = g_utf8_make_valid(answer->str, -1);
    g_autofree char *start = g_utf8_substring(valid, 0, MIN(g_utf8_strlen(valid, -1), SHOWN_ANSWER_CHARACTERS));
    g_strstrip(g_strdelimit(start, "\r\n\t", ' '));
    return hs_fail(error, "status %d%s%s", status, *start ? ": " : "", start);
}

bool hs_client_request(const struct hs_endpoint *endpoint, const struct hs_request *request, struct hs_response *answer,
                       GError **error)
{
    *answer = (struct hs_response){0};
    g_autofree char *credentials = NULL;
    g_autofree char *tenant = NULL;
    if (!hs_client_load(error) || !hs_secret_read(&endpoint->credentials, &credentials, error) ||
        !hs_secret_read(&endpoint->tenant, &tenant, error))
        return false;
    CURL *handle = curl.curl_easy_init();
    if (!handle)
        return hs_fail(error, "libcurl cannot start");

    g_autofree char *authorization = credentials ? hs_authorization(credentials) : NULL;
    struct curl_slist *headers = curl.curl_slist_append(NULL, "Expect:");
    headers = add_header(headers, "Authorization", authorization);
    headers = add_header(headers, "X-Scope-OrgID", tenant);
    headers = add_header(headers, "Content-Type", request->content_type);
    g_autoptr(GString) received = g_string_new(NULL);
    struct transfer transfer = {.request = request, .received = received};
    char cause[CURL_ERROR_SIZE] = "";
    configure(handle, endpoint, &transfer);
    curl.curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl.curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, cause);
    CURLcode result = curl.curl_easy_perform(handle);
    read_outcome(handle, received, answer);
    answer->untrusted = result == CURLE_PEER_FAILED_VERIFICATION;
    curl.curl_easy_cleanup(handle);
    curl.curl_slist_free_all(headers);

    const char *secrets[] = {tenant, authorization, credentials, NULL};
    if (answer->status >= 300)
        return fail_with_answer(error, answer->status, received, tenant ? secrets : secrets + 1);
    if (transfer.too_large || result == CURLE_FILESIZE_EXCEEDED)
        return hs_fail(error, "the answer is larger than the limit of %zu bytes", request->most_answer_bytes);
    if (result != CURLE_OK)
        return hs_fail(error, "%s", *cause ? cause : curl.curl_easy_strerror(result));
    answer->body = g_string_free_to_bytes(g_steal_pointer(&received));
    return true;
}
