/* The collector's side of the control socket, and the way by which its messages reach the user.
 * Threads: the collector's own, but for hs_say. There is one set of clients in a process. */
#ifndef HS_COLLECTOR_CLIENTS_H
#define HS_COLLECTOR_CLIENTS_H

#include <sys/types.h>

#include "exporter/ledger/control.h"
#include "exporter/profile/end.h"

struct hs_client {
    int socket;
    uint64_t family;  /* that it watches; 0 if none */
    pid_t pid;        /* of `run` */
    uint64_t ledgers; /* of the family, so far */
    pid_t ended;      /* its child, once that has ended */
    int64_t ended_at;
    struct hs_end end;
    bool all_end;  /* the whole family ends with that child */
    bool finished; /* it has had its answer to that */
};

struct hs_clients {
    GArray *all;  /* struct hs_client */
    int listener; /* or -1 */
    /* For a collector without stderr. */
    bool detached;
    pid_t host; /* whose terminal is told, if no `run` is there to tell; or 0 */
};

/* From then on, hs_say also tells each `run`. Without one, a detached collector tells syslog and a terminal. */
struct hs_clients *hs_clients_new(bool detached);
void hs_clients_free(struct hs_clients *clients);

struct hs_client *hs_clients_add(struct hs_clients *clients, int socket);
/* Accepts new clients, and passes on all messages that wait. A NULL message says that the client has hung up. */
void hs_clients_serve(struct hs_clients *clients, void *context,
                      void (*handle)(void *context, struct hs_client *client, const struct hs_message *message));
void hs_clients_dismiss_finished(struct hs_clients *clients);

/* NULL if none. Valid until clients are added, served or dismissed. */
struct hs_client *hs_clients_watcher(const struct hs_clients *clients, uint64_t family);
bool hs_clients_any_unfinished(const struct hs_clients *clients);

#endif
