/* The functions of libmicrohttpd that the server calls. Each folder of exporter/linkage/ has its way to find them. */
#ifndef HS_HTTP_MICROHTTPD_H
#define HS_HTTP_MICROHTTPD_H

#include <microhttpd.h>

#include "exporter/base/error.h"

#define HS_MICROHTTPD_FUNCTIONS(X) \
    X(MHD_start_daemon) \
    X(MHD_stop_daemon) \
    X(MHD_run) \
    X(MHD_get_timeout) \
    X(MHD_get_daemon_info) \
    X(MHD_get_connection_info) \
    X(MHD_get_connection_values) \
    X(MHD_lookup_connection_value) \
    X(MHD_suspend_connection) \
    X(MHD_resume_connection) \
    X(MHD_create_response_from_buffer) \
    X(MHD_add_response_header) \
    X(MHD_queue_response) \
    X(MHD_destroy_response)

#define HS_MICROHTTPD_FIELD(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses): a declarator

struct hs_microhttpd {
    HS_MICROHTTPD_FUNCTIONS(HS_MICROHTTPD_FIELD)
};

bool hs_microhttpd_load(struct hs_microhttpd *functions, GError **error);

#endif
