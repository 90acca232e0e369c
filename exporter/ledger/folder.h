/* The folder of ledgers, and the election of collectors in it. docs/formats.md lists its files.
 * A collector's key is that of its output folder or, if it serves one process tree alone, that of the tree's family. */
#ifndef HS_LEDGER_FOLDER_H
#define HS_LEDGER_FOLDER_H

#include <stdint.h>

#include "exporter/base/folder.h"
#include "exporter/base/text.h"

#define HS_SOCKET_SUFFIX ".socket"
#define HS_FAMILY_SUFFIX ".family"
/* HS_GUEST_PREFIX, in two parts. */
#define HS_GUEST_FOLDER "/dev/shm"
#define HS_GUEST_NAME (&HS_GUEST_PREFIX[sizeof HS_GUEST_FOLDER])

struct hs_ledger_folder {
    int descriptor;
    char *path;
    bool named; /* by the user; the default folder is shared by all output folders */
};

char *hs_usual_ledger_folder(void);

/* `path` is absolute, or NULL for the default. `flags` are those of hs_folder_open. */
struct hs_ledger_folder *hs_ledger_folder_open(const char *path, unsigned flags, GError **error);
void hs_ledger_folder_free(struct hs_ledger_folder *folder);
typedef struct hs_ledger_folder hs_ledger_folder; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_ledger_folder, hs_ledger_folder_free)

struct hs_short_text hs_key_file_name(uint64_t key, const char *suffix);
/* True if `name` is a key, then anything that starts with a dot and ends in `suffix`. */
bool hs_parse_key_file_name(const char *name, const char *suffix, uint64_t *key);
/* Does not give the family away. */
uint64_t hs_family_key(uint64_t family);

/* Opens a regular file that has no other name, and is ours unless we are root. -1 otherwise. */
int hs_open_state_file(int folder, const char *name, int flags);

/* Gives the descriptor that holds the lock, or -1, with EWOULDBLOCK if another collector has it. */
int hs_election_win(const struct hs_ledger_folder *folder, uint64_t key);
/* Whether a lock that someone else took for us is still the file of that name. */
bool hs_election_holds(const struct hs_ledger_folder *folder, uint64_t key, int lock);
bool hs_election_is_taken(const struct hs_ledger_folder *folder, uint64_t key);
/* Removes the key's lock file and socket, and closes `lock`. */
void hs_election_resign(const struct hs_ledger_folder *folder, uint64_t key, int lock);

/* The lock file holds the collector's present fault, for `ps`; NULL is none. */
void hs_post_fault(int lock, const char *fault);
/* "" for none, and NULL if there is no such lock. */
char *hs_posted_fault(const struct hs_ledger_folder *folder, uint64_t key);

/* The uint64_t keys of the collectors that could be serving a ledger, the likeliest first. */
GArray *hs_possible_collectors(const struct hs_ledger_folder *folder, uint64_t out_key, uint64_t family);

#endif
