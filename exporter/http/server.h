/* An HTTP server on libmicrohttpd whose cost is bounded whatever clients do: two threads, 128 connections, a deadline
 * for each request and each reply, and a cap on replies that wait to be read. One thread moves bytes; the other makes
 * one reply at a time, and rests for as long as that took. */
#ifndef HS_HTTP_SERVER_H
#define HS_HTTP_SERVER_H

#include "exporter/base/error.h"

struct hs_exchange {
    char *method, *path;
    char *host, *authorization; /* headers; NULL if absent */
    GHashTable *parameters;     /* of the query: name -> value, or NULL if that is empty */
    GString *body;

    /* A handler that sets `wait_seconds` instead of replying is called again after that time. */
    double wait_seconds;
    void *state;
    GDestroyNotify free_state;

    unsigned status;
    const char *content_type;
    char *file_name; /* from g_malloc, for a browser to save the reply under; plain ASCII, or NULL */
    GBytes *reply;
};

struct hs_http_handlers {
    void *context;
    /* Sees each request before its body, on the thread that moves bytes. It replies only where that costs nothing. */
    void (*screen)(void *context, struct hs_exchange *exchange);
    /* Gets the others, one at a time. */
    void (*answer)(void *context, struct hs_exchange *exchange);
};

/* Both give 200 and take over `reply`. */
void hs_reply(struct hs_exchange *exchange, const char *content_type, GBytes *reply);
void hs_reply_text(struct hs_exchange *exchange, const char *content_type, GString *reply);
/* One line, in the form that `go tool pprof` shows to its user. */
void hs_reply_error(struct hs_exchange *exchange, unsigned status, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Tells early that libmicrohttpd is missing. */
bool hs_http_load(GError **error);
/* The listening socket stays the caller's. */
struct hs_http *hs_http_start(int descriptor, struct hs_http_handlers handlers, GError **error);
/* Waits for the handler, if it is running. */
void hs_http_stop(struct hs_http *http);

#endif
