#include "exporter/collector/clients.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <syslog.h>

#include "exporter/base/lock.h"

enum { FIRST_PSEUDO_TERMINAL_MAJOR = 136, LAST_PSEUDO_TERMINAL_MAJOR = 143 };

/* Guards `audience`, and changes to its array, against hs_say on another thread. */
static GMutex lock;
static struct hs_clients *audience;

static struct hs_client *client_at(const struct hs_clients *clients, guint index)
{
    return &g_array_index(clients->all, struct hs_client, index);
}

/* Only a terminal is safe to write to: a daemon's descriptor 2 may be its data file or a protocol's pipe. */
static void tell_terminal(pid_t host, const char *line)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/2", host);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISCHR(status.st_mode) || major(status.st_rdev) < FIRST_PSEUDO_TERMINAL_MAJOR ||
        major(status.st_rdev) > LAST_PSEUDO_TERMINAL_MAJOR)
        return;
    g_auto(hs_descriptor) terminal = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0 && isatty(terminal))
        dprintf(terminal, "heapsip: %s\n", line);
}

static void deliver(const char *line)
{
    HS_LOCK_FOR_SCOPE(&lock);
    bool told = false;
    for (guint i = 0; audience && i < audience->all->len; i++)
        if (client_at(audience, i)->family)
            told |= hs_control_send(client_at(audience, i)->socket, HS_MESSAGE_SAY, 0, 0, 0, line);
    if (!audience || !audience->detached) {
        fprintf(stderr, "heapsip: %s\n", line);
    } else if (!told) {
        syslog(LOG_WARNING, "%s", line);
        tell_terminal(audience->host, line);
    }
}

struct hs_clients *hs_clients_new(bool detached)
{
    audience = g_new(struct hs_clients, 1);
    *audience = (struct hs_clients){
        .all = g_array_new(false, false, sizeof(struct hs_client)), .listener = -1, .detached = detached};
    openlog("heapsip", LOG_PID, LOG_DAEMON);
    hs_say_through(deliver);
    return audience;
}

static void drop(struct hs_clients *clients, guint index)
{
    HS_LOCK_FOR_SCOPE(&lock);
    close(client_at(clients, index)->socket);
    g_array_remove_index_fast(clients->all, index);
}

void hs_clients_free(struct hs_clients *clients)
{
    while (clients->all->len > 0)
        drop(clients, 0);
    audience = NULL;
    g_array_unref(clients->all);
    g_free(clients);
}

struct hs_client *hs_clients_add(struct hs_clients *clients, int socket)
{
    HS_LOCK_FOR_SCOPE(&lock);
    g_array_append_vals(clients->all, &(struct hs_client){.socket = socket}, 1);
    return client_at(clients, clients->all->len - 1);
}

void hs_clients_serve(struct hs_clients *clients, void *context,
                      void (*handle)(void *context, struct hs_client *client, const struct hs_message *message))
{
    for (int socket; clients->listener >= 0 && (socket = hs_control_accept(clients->listener)) >= 0;)
        hs_clients_add(clients, socket);
    for (guint i = clients->all->len; i-- > 0;) {
        struct hs_message message;
        enum hs_receipt receipt;
        while ((receipt = hs_control_receive(client_at(clients, i)->socket, 0, &message)) == HS_RECEIVED)
            handle(context, client_at(clients, i), &message);
        if (receipt == HS_HUNG_UP) {
            handle(context, client_at(clients, i), NULL);
            drop(clients, i);
        }
    }
}

void hs_clients_dismiss_finished(struct hs_clients *clients)
{
    for (guint i = clients->all->len; i-- > 0;)
        if (client_at(clients, i)->finished)
            drop(clients, i);
}

struct hs_client *hs_clients_watcher(const struct hs_clients *clients, uint64_t family)
{
    for (guint i = 0; i < clients->all->len && family; i++)
        if (client_at(clients, i)->family == family)
            return client_at(clients, i);
    return NULL;
}

bool hs_clients_any_unfinished(const struct hs_clients *clients)
{
    for (guint i = 0; i < clients->all->len; i++)
        if (!client_at(clients, i)->finished)
            return true;
    return false;
}
