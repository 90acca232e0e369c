/* One HTTP request, through libcurl or the curl command (see transfer.h). TLS is always verified.
 * Threads: any. */
#ifndef HS_HTTP_CLIENT_H
#define HS_HTTP_CLIENT_H

#include "exporter/http/secret.h"

/* A server. Its URL holds no credentials, so it may be shown. */
struct hs_endpoint {
    GUri *url;
    struct hs_secret credentials;
    struct hs_secret tenant;
    char *ca_file; /* NULL for the system's certificates */
};

/* Takes an http or https URL. Credentials are those in it, or else from AUTH_VARIABLE or AUTH_VARIABLE_FILE; the
 * certificates are HEAPSIP_CA_FILE. Errors are wrong usage. */
bool hs_endpoint_init(struct hs_endpoint *endpoint, const char *url, const char *auth_variable, GError **error);
void hs_endpoint_clear(struct hs_endpoint *endpoint);
typedef struct hs_endpoint hs_endpoint; /* for g_auto */
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hs_endpoint, hs_endpoint_clear)

struct hs_request {
    const char *url;
    GBytes *body; /* NULL for a GET, which follows redirects */
    const char *content_type;
    double seconds;
    size_t most_answer_bytes;
    const gint *cancelled; /* may be NULL; once it is set, the request ends within a second */
};

struct hs_response {
    int status;     /* 0 if no answer came */
    bool untrusted; /* the server's certificate failed verification */
    bool is_page;   /* the answer is a web page */
    double retry_after_seconds;
    GBytes *body; /* the caller's; set only with a 2xx status */
};

/* True for a 2xx status. The error gives the cause, or the status and the start of the answer, but not the URL. */
bool hs_client_request(const struct hs_endpoint *endpoint, const struct hs_request *request, struct hs_response *answer,
                       GError **error);

/* Tells early that libcurl, or the curl command, is missing. */
bool hs_client_load(GError **error);

#endif
