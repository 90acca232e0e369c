/* The socket on which `run` and `dump` talk to a collector. Only its user and root can connect. */
#ifndef HS_LEDGER_CONTROL_H
#define HS_LEDGER_CONTROL_H

#include "exporter/ledger/folder.h"

/* A collector may outlive an upgrade of the command: add kinds at the end, and ignore those unknown. */
enum hs_message_kind {
    /* To the collector. */
    HS_MESSAGE_WATCH = 1, /* tell me of the family `id`, whose first process is a child of `pid` */
    /* That process, `pid`, has ended: answer once the family's dead have their profiles. If `amount` is not 0, the
     * living are about to be killed, and count as dead. `text` is its status from waitpid in decimal, or empty. */
    HS_MESSAGE_FINISH,
    HS_MESSAGE_DUMP, /* write a profile of the process `id` */
    /* From it. */
    HS_MESSAGE_SAY,      /* `text` is for the user */
    HS_MESSAGE_FOLDER,   /* process `id`, whose peak is `amount`, has a new profile in the folder `text` */
    HS_MESSAGE_FINISHED, /* of `id` ledgers, `amount` live on; the socket closes once nothing is left to wait for */
    HS_MESSAGE_DUMPED,   /* `text` is the file */
    HS_MESSAGE_FAILED,   /* `text` is why */
    HS_MESSAGE_NOT_SERVED,
};

struct hs_message {
    uint32_t kind;
    int32_t pid;
    uint64_t id;
    uint64_t amount;
    char text[4608];
};

/* Each gives a descriptor, or -1. Only the holder of the key's lock may listen. */
int hs_control_listen(const struct hs_ledger_folder *folder, uint64_t key);
int hs_control_accept(int listener);
int hs_control_connect(const struct hs_ledger_folder *folder, uint64_t key);
/* Connects, and waits a little for a collector that holds the lock but does not listen yet. */
int hs_control_call(const struct hs_ledger_folder *folder, uint64_t key);

/* Never waits: a peer that does not read loses messages. */
bool hs_control_send(int socket, enum hs_message_kind kind, int pid, uint64_t id, uint64_t amount, const char *text);

enum hs_receipt { HS_RECEIVED, HS_NOTHING_YET, HS_HUNG_UP };
enum hs_receipt hs_control_receive(int socket, int wait_milliseconds, struct hs_message *message);

#endif
