/* Moves the bytes of one request for client.c. Each folder of exporter/linkage/ has its way to do that, and defines
 * hs_client_load too.
 * Threads: any. */
#ifndef HS_HTTP_TRANSFER_H
#define HS_HTTP_TRANSFER_H

#include "exporter/http/client.h"

#define HS_USER_AGENT "heapsip/" HS_VERSION
enum { HS_CONNECT_SECONDS = 10, HS_MOST_REDIRECTS = 5 };

struct hs_transfer {
    const struct hs_request *request;
    const GPtrArray *headers; /* whole lines, which may hold secrets */
    const char *ca_file;      /* if set, nothing else is trusted */
    bool secure;              /* a redirect must lead to https */
    bool direct;              /* no proxy is used */

    GString *received;  /* gets the answer's body, up to the request's limit */
    char *content_type; /* the answer's, or NULL; the caller frees it */
    bool too_large;
};

/* True if a whole answer came, whatever its status. Sets `status`, `untrusted` and `retry_after_seconds` either way. */
bool hs_transfer_perform(struct hs_transfer *transfer, struct hs_response *answer, GError **error);

#endif
