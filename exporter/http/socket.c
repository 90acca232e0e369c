#include "exporter/http/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "exporter/base/thread.h"

enum { RETRY_MICROSECONDS = 20000 };

static int listen_at(const struct addrinfo *address)
{
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    int on = 1, off = 0;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (address->ai_family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static int listen_patiently(const struct addrinfo *address, gint64 deadline)
{
    int descriptor;
    while ((descriptor = listen_at(address)) < 0 && errno == EADDRINUSE && g_get_monotonic_time() < deadline)
        g_usleep(RETRY_MICROSECONDS);
    return descriptor;
}

int hs_socket_listen(const char *host, unsigned port, double patience_seconds, GError **error)
{
    g_autofree char *service = g_strdup_printf("%u", port);
    struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *addresses;
    /* A bare root has no /etc/hosts. */
    const char *name = g_ascii_strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    int failure = getaddrinfo(*name ? name : NULL, service, &hints, &addresses);
    if (failure) {
        g_set_error(error, HS_ERROR, HS_ERROR_USAGE, "--listen: %s: %s", host, gai_strerror(failure));
        return -1;
    }
    /* As in Go: a name means its IPv4 address, and every interface means both families. */
    const int families[] = {*host ? AF_INET : AF_INET6, *host ? AF_INET6 : AF_INET};
    int descriptor = -1, cause = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
            if (address->ai_family == families[i] && descriptor < 0 && cause != EADDRINUSE) {
                descriptor = listen_patiently(address, hs_seconds_from_now(patience_seconds));
                cause = errno;
            }
        }
    }
    freeaddrinfo(addresses);
    if (descriptor < 0)
        g_set_error(error, HS_ERROR, HS_ERROR_USAGE, "--listen: cannot listen on %s:%u: %s", host, port,
                    g_strerror(cause));
    return descriptor;
}

bool hs_is_loopback_name(const char *text)
{
    struct in_addr four;
    struct in6_addr six;
    if (g_ascii_strcasecmp(text, "localhost") == 0)
        return true;
    if (inet_pton(AF_INET, text, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return inet_pton(AF_INET6, text, &six) == 1 &&
           (IN6_IS_ADDR_LOOPBACK(&six) || (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == IN_LOOPBACKNET));
}

bool hs_socket_is_loopback(int descriptor)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char text[NI_MAXHOST];
    return getsockname(descriptor, (struct sockaddr *)&address, &size) == 0 &&
           getnameinfo((struct sockaddr *)&address, size, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0 &&
           hs_is_loopback_name(text);
}

bool hs_host_is_loopback(const char *header, const char *own_name)
{
    g_autofree char *url = g_strconcat("http://", header, NULL);
    g_autofree char *host = NULL;
    return !strpbrk(header, "@/?#") && g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL) &&
           (hs_is_loopback_name(host) || g_ascii_strcasecmp(host, own_name) == 0);
}
