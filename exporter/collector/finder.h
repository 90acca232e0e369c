/* Finds the ledgers that are ours to serve, and claims them.
 * Ours are those with our key; in a folder that the user named, also those that no running collector serves; and for
 * root, the guests of the families that it knows. It is woken by inotify, and scans now and then in case that fails. */
#ifndef HS_COLLECTOR_FINDER_H
#define HS_COLLECTOR_FINDER_H

#include "exporter/ledger/folder.h"
#include "exporter/ledger/process.h"

struct hs_finder;

struct hs_finder_options {
    const struct hs_ledger_folder *folder;
    uint64_t out_key;
    uint64_t only_family; /* not 0: serve this family alone */
    struct hs_symbols *symbols;
    void *context;
    /* The callee owns `process`. `name`, in `folder`, stands for the ledger until hs_finder_release. */
    void (*adopt)(void *context, int folder, const char *name, struct hs_process *process, bool guest);
    /* The host may have died, if the file was `closed`, or else asked for a profile. */
    void (*stir)(void *context, const char *name, bool closed);
};

struct hs_finder *hs_finder_new(const struct hs_finder_options *options);
void hs_finder_free(struct hs_finder *finder);

/* Call hs_finder_update when this is readable (it may be -1), and by hs_finder_next_scan at the latest. */
int hs_finder_descriptor(const struct hs_finder *finder);
int64_t hs_finder_next_scan(const struct hs_finder *finder);
void hs_finder_update(struct hs_finder *finder);
void hs_finder_scan_soon(struct hs_finder *finder);

/* Lets in the guests of a family that none of root's own ledgers may show. */
void hs_finder_trust(struct hs_finder *finder, uint64_t family);
/* Removes a ledger whose profiles are all written. */
void hs_finder_release(struct hs_finder *finder, const char *name);

/* Whether some ledger may yet become ours. */
bool hs_finder_is_undecided(const struct hs_finder *finder);
/* Whether there is a ledger with our key that was not there at the last update. Claims nothing. */
bool hs_finder_sees_news(const struct hs_finder *finder);

#endif
