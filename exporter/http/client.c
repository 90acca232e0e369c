#include "exporter/http/client.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "exporter/base/thread.h"
#include "exporter/http/socket.h"
#include "exporter/http/transfer.h"
#include "exporter/http/url.h"

enum { SHOWN_ANSWER_CHARACTERS = 200 };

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

static void add_header(GPtrArray *headers, const char *name, const char *value)
{
    if (value)
        g_ptr_array_add(headers, g_strconcat(name, ": ", value, NULL));
}

static bool is_page(const GString *received, const char *type)
{
    return received->str[strspn(received->str, " \t\r\n")] == '<' ||
           (received->len && type && g_ascii_strncasecmp(type, "text/html", strlen("text/html")) == 0);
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

    g_autofree char *authorization = credentials ? hs_authorization(credentials) : NULL;
    g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(headers, g_strdup("Expect:"));
    add_header(headers, "Authorization", authorization);
    add_header(headers, "X-Scope-OrgID", tenant);
    add_header(headers, "Content-Type", request->content_type);
    g_autoptr(GString) received = g_string_new(NULL);
    struct hs_transfer transfer = {.request = request,
                                   .headers = headers,
                                   .ca_file = endpoint->ca_file,
                                   .secure = strcmp(g_uri_get_scheme(endpoint->url), "https") == 0,
                                   /* A proxy would reach its own loopback, not ours. */
                                   .direct = hs_is_loopback_name(g_uri_get_host(endpoint->url)),
                                   .received = received};
    g_autoptr(GError) cause = NULL;
    bool complete = hs_transfer_perform(&transfer, answer, &cause);
    answer->is_page = is_page(received, transfer.content_type);
    g_free(transfer.content_type);

    const char *secrets[] = {tenant, authorization, credentials, NULL};
    if (answer->status >= 300)
        return fail_with_answer(error, answer->status, received, tenant ? secrets : secrets + 1);
    if (transfer.too_large)
        return hs_fail(error, "the answer is larger than the limit of %zu bytes", request->most_answer_bytes);
    if (!complete)
        return hs_fail(error, "%s", cause->message);
    answer->body = g_string_free_to_bytes(g_steal_pointer(&received));
    return true;
}
