/* What `--holders` found, kept as holders.json in a process's folder. docs/formats.md has the fields.
 * It has names and sizes, and nothing that the heap stores. */
#ifndef HS_STORE_HELD_H
#define HS_STORE_HELD_H

#include <stdint.h>

#include "exporter/base/error.h"

/* One leak's owner, or why it is unknown. Texts are valid UTF-8. */
struct hs_stored_owner {
    char *site, *heap;
    char *file;         /* of the site; "" if unknown */
    char **stack;       /* the leak's largest, outermost first */
    int64_t leak_bytes; /* in the whole service, at the scan */
    double time;        /* of the scan, in seconds since the Unix epoch */

    char *skipped; /* NULL, or why the rest is NULL or 0 */
    char *root, *kind;
    char **path;           /* from the root to the leak's blocks */
    int64_t bytes;         /* all that the root owns in this process */
    int64_t earlier_bytes; /* the part of that from before an attach; negative if there was none */
    double share;          /* of the leak's sampled blocks */
};

/* An array of struct hs_stored_owner, which frees their texts. */
GArray *hs_stored_owners_new(void);

/* The array is empty if the folder has no such file. NULL if that is damaged, and the error names it. */
GArray *hs_stored_owners_read(const char *folder, GError **error);
/* Replaces the file whole, or not at all. */
bool hs_stored_owners_write(const char *folder, const GArray *owners, GError **error);

#endif
