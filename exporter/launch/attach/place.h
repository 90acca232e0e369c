/* Places that both we and another process can reach, though it may have a root and mounts of its own. */
#ifndef HS_LAUNCH_ATTACH_PLACE_H
#define HS_LAUNCH_ATTACH_PLACE_H

#include "exporter/ledger/folder.h"

/* What the names start with of all that is made here. */
#define HS_PLACE_PREFIX "heapsip-attach."

/* Opens one of the process's folders for temporary files in which something can be made, and with `for_code` be
 * executed. `path` is then set to a new name in it, as the process sees that. Gives -1 if there is none. */
int hs_open_temporary_folder(pid_t pid, bool for_code, char **path);

struct hs_ledger_place {
    struct hs_ledger_folder *folder; /* for us and the collector */
    char *path;                      /* for the process */
    int parent;                      /* of a folder that was made for this process alone; else -1 */
    bool is_kept;
};

/* Takes `wish` if the process sees that folder too. */
bool hs_ledger_place_open(struct hs_ledger_place *place, pid_t pid, const char *wish, GError **error);
/* Removes a folder that was made for the process, unless `is_kept`. */
void hs_ledger_place_clear(struct hs_ledger_place *place);
/* Waits a little for its collector to leave it empty. */
void hs_remove_ledger_folder(int parent, const char *name);

#endif
