/* Gets a SOURCE that is an http or https URL.
 * Threads: any.
 * Errors:  name the URL without its credentials, and the cause or the server's answer. */
#ifndef HS_HTTP_FETCH_H
#define HS_HTTP_FETCH_H

#include "exporter/base/error.h"
#include "exporter/http/url.h"

/* The body of a 200 answer; more than `most_bytes` is refused. Waits a minute, and longer for `?seconds=N`. A URL
 * without a path means /debug/pprof/heap. Credentials come from the URL, HEAPSIP_SOURCE_AUTH or
 * HEAPSIP_SOURCE_AUTH_FILE. Show the URL to people only through hs_hide_credentials. */
GBytes *hs_fetch(const char *url, size_t most_bytes, GError **error);

#endif
