/* The profiles on disk in one folder: a process's own, or its mmap/ subfolder. */
#ifndef HS_STORE_SHELF_H
#define HS_STORE_SHELF_H

#include "exporter/base/text.h"
#include "exporter/store/names.h"

struct hs_stored_profile {
    uint32_t sequence;
    enum hs_reason reason;
    int64_t modified; /* nanoseconds since the Unix epoch */
    uint64_t disk_bytes;
};

/* Gives a descriptor, or -1 with errno set. */
int hs_shelf_open(int out, const char *folder_name, enum hs_view view, bool create);
/* Removes the process's folders, unless anything is in them. */
void hs_shelf_remove_empty(int out, const char *folder_name);

/* The struct hs_stored_profile of each regular file that is ours by name and owner, by rising sequence.
 * `folder` may be -1, which has none. */
GArray *hs_shelf_list(int folder);

/* The file appears whole or not at all, with mode 0600. False with errno set. */
bool hs_shelf_store(int folder, const char *name, GBytes *bytes);
/* The same for a file that may exist. Another process may store in the folder meanwhile. */
bool hs_shelf_replace(int folder, const char *name, GBytes *bytes);

#endif
