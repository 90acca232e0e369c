/* The processes that a collector serves: ties each ledger that the finder adopts to its recording, and tells the
 * clients and the network side what was written. */
#ifndef HS_COLLECTOR_HOSTS_H
#define HS_COLLECTOR_HOSTS_H

#include "exporter/collector/clients.h"
#include "exporter/collector/collector.h"
#include "exporter/collector/finder.h"
#include "exporter/collector/heirs.h"
#include "exporter/collector/inquirer.h"
#include "exporter/collector/lineage.h"
#include "exporter/collector/roster.h"
#include "exporter/store/output.h"

struct hs_hosts {
    /* Borrowed. */
    const struct hs_collector_options *options;
    struct hs_clients *clients;
    struct hs_network *network;

    struct hs_symbols *symbols;
    struct hs_output *output;
    struct hs_finder *finder;
    struct hs_roster *roster;
    struct hs_lineage *lineage;
    bool knows_children; /* the lineage has every host's, as of the last adoption */
    struct hs_heirs *heirs;
    struct hs_inquirer inquirer;
    GHashTable *by_name;
    GArray *departures;
    size_t spare_descriptors; /* pairs of them, for a ledger and its witness; further ledgers are parked */

    /* As of the last hs_hosts_look. */
    unsigned living, unwritten; /* the latter are dead, and wait for the disk */
    int64_t next_look;
    int64_t last_death;
    uint64_t adopted, seen_alive, finals;
};

struct hs_hosts *hs_hosts_new(const struct hs_collector_options *options, const struct hs_ledger_folder *folder,
                              struct hs_clients *clients);
/* Leaves the ledgers that it still has for the next collector. */
void hs_hosts_free(struct hs_hosts *hosts);

/* Does what is due for each process. */
void hs_hosts_look(struct hs_hosts *hosts);
/* Until then, a process whose ledger has died may yet publish another. */
int64_t hs_hosts_successor_deadline(const struct hs_hosts *hosts);

/* False for a moment if a ledger may be missing. A child that forks on its way out shares its lock until the new ledger
 * is there. */
bool hs_hosts_can_finish(struct hs_hosts *hosts, const struct hs_client *client);
/* Writes the last profiles of the client's dead, its child among them. Gives the number that live on. */
unsigned hs_hosts_finish(struct hs_hosts *hosts, const struct hs_client *client);
/* Answers a HS_MESSAGE_DUMP. */
void hs_hosts_dump(struct hs_hosts *hosts, const struct hs_client *client, uint64_t id);

#endif
