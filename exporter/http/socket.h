/* The listening socket. */
#ifndef HS_HTTP_SOCKET_H
#define HS_HTTP_SOCKET_H

#include "exporter/base/error.h"

/* A non-blocking, close-on-exec socket that listens, or -1. The host "" means every interface. A port in use is tried
 * again for `patience_seconds`. */
int hs_socket_listen(const char *host, unsigned port, double patience_seconds, GError **error);

/* Whether only this machine can reach it. */
bool hs_socket_is_loopback(int descriptor);

/* "localhost" or a loopback address. */
bool hs_is_loopback_name(const char *text);
/* The same for a Host header, with any port; `own_name` counts too. */
bool hs_host_is_loopback(const char *header, const char *own_name);

#endif
