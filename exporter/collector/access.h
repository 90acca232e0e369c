/* A served process, and the way to its ledger. A collector may have more processes than descriptors, so a ledger can be
 * parked: it is then open only while it is in use, and `process->descriptor` means nothing in between.
 * Threads: any thread that holds a reference may use the ledger. */
#ifndef HS_COLLECTOR_ACCESS_H
#define HS_COLLECTOR_ACCESS_H

#include "exporter/ledger/process.h"

struct hs_access {
    struct hs_process *process;
    bool parked;

    int folder;
    char *name;
    ino_t inode;
    void *claim;
    GMutex lock;
    unsigned users;
};

/* Takes over `process`, whose ledger is `name` in the borrowed `folder`. */
struct hs_access *hs_access_new(struct hs_process *process, int folder, const char *name, bool park);
struct hs_access *hs_access_hold(struct hs_access *access);
void hs_access_release(struct hs_access *access);

/* If a parked ledger was deleted, the descriptor is -1, and its process counts as dead. */
struct hs_access *hs_access_begin(struct hs_access *access);
void hs_access_end(struct hs_access *access);
typedef struct hs_access hs_ledger_use; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_ledger_use, hs_access_end)
#define HS_USE_LEDGER_FOR_SCOPE(access) G_GNUC_UNUSED g_autoptr(hs_ledger_use) ledger_use = hs_access_begin(access)

bool hs_access_is_alive(struct hs_access *access);

#endif
