#include "exporter/ledger/control.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { FIXED_BYTES = offsetof(struct hs_message, text) };

/* An address holds 107 bytes, fewer than a path may need, so it goes through the folder's descriptor where it can. */
static int make_socket(const struct hs_ledger_folder *folder, uint64_t key, struct sockaddr_un *address)
{
    g_autofree char *short_path = g_strdup_printf("/proc/self/fd/%d", folder->descriptor);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s/%s",
                          access(short_path, F_OK) == 0 ? short_path : folder->path,
                          hs_key_file_name(key, HS_SOCKET_SUFFIX).text);
    if (length >= (int)sizeof address->sun_path)
        return -1;
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool has_trusted_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && (peer.uid == geteuid() || peer.uid == 0);
}

int hs_control_listen(const struct hs_ledger_folder *folder, uint64_t key)
{
    struct sockaddr_un address;
    g_auto(hs_descriptor) listener = make_socket(folder, key, &address);
    unlinkat(folder->descriptor, hs_key_file_name(key, HS_SOCKET_SUFFIX).text, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        return -1;
    return g_steal_fd(&listener);
}

int hs_control_accept(int listener)
{
    g_auto(hs_descriptor) client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return client >= 0 && has_trusted_peer(client) ? g_steal_fd(&client) : -1;
}

int hs_control_connect(const struct hs_ledger_folder *folder, uint64_t key)
{
    struct sockaddr_un address;
    g_auto(hs_descriptor) client = make_socket(folder, key, &address);
    struct stat status;
    if (client < 0 || lstat(address.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode) ||
        connect(client, (struct sockaddr *)&address, sizeof address) != 0)
        return -1;
    return g_steal_fd(&client);
}

int hs_control_call(const struct hs_ledger_folder *folder, uint64_t key)
{
    int client = hs_control_connect(folder, key);
    for (int pause = 1; client < 0 && pause <= 1024 && hs_election_is_taken(folder, key); pause *= 2) {
        poll(NULL, 0, pause);
        client = hs_control_connect(folder, key);
    }
    return client;
}

bool hs_control_send(int socket, enum hs_message_kind kind, int pid, uint64_t id, uint64_t amount, const char *text)
{
    struct hs_message message = {.kind = kind, .pid = pid, .id = id, .amount = amount};
    g_strlcpy(message.text, text ? text : "", sizeof message.text);
    return send(socket, &message, FIXED_BYTES + strlen(message.text), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

enum hs_receipt hs_control_receive(int socket, int wait_milliseconds, struct hs_message *message)
{
    if (wait_milliseconds != 0)
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, wait_milliseconds);
    ssize_t length = recv(socket, message, sizeof *message - 1, MSG_DONTWAIT);
    /* A peer that closed without reading all we sent gives this once, ahead of what it had sent. */
    if (length < 0 && errno == ECONNRESET)
        length = recv(socket, message, sizeof *message - 1, MSG_DONTWAIT);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return HS_NOTHING_YET;
    if (length < FIXED_BYTES)
        return HS_HUNG_UP;
    message->text[length - FIXED_BYTES] = '\0';
    return HS_RECEIVED;
}
