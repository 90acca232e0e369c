/* The profiles that a collector left in a folder.
 * Errors: NULL, and a message that names the folder and the cause. A collector may thin a folder while it is read. */
#ifndef HS_STORE_HISTORY_H
#define HS_STORE_HISTORY_H

#include "exporter/base/error.h"
#include "exporter/profile/filter.h"
#include "exporter/store/names.h"

struct hs_history_file {
    char *path;
    uint64_t sequence;
    enum hs_reason reason;
    GBytes *bytes; /* borrowed; NULL unless the profile is not on disk, and `path` only names it */
};

/* An empty array of struct hs_history_file that owns their paths. */
GArray *hs_history_new(void);

/* The struct hs_history_file of a process folder, or of its mmap view, by sequence. The array may be empty, and owns
 * the paths. `peak` and `alloc-failed` show an earlier moment than their place says: see the `elapsed` fact. */
GArray *hs_history_list(const char *folder, bool mappings, GError **error);

/* A new array, which borrows the paths, of at most `most` (6 or more) files: the first, the last (up to three, one for
 * each eight), the peak, the last failure, and others spread evenly over time. */
GArray *hs_history_thin(const GArray *files, guint most);

/* As hs_load_stored. */
struct hs_profile *hs_history_load(const struct hs_history_file *file, GError **error);

/* Takes over `profile`. */
typedef void hs_history_visitor(void *context, const struct hs_history_file *file, struct hs_profile *profile);

/* Loads and filters each file in turn, with progress on a terminal unless `quiet`. A damaged file is skipped with a
 * line on stderr, and one that has gone without; it fails if no file could be read. `filter` may be NULL. */
bool hs_history_read(const GArray *files, const struct hs_filter *filter, bool quiet, hs_history_visitor *visit,
                     void *context, GError **error);

/* For a command that reads many profiles and then ends: malloc keeps the memory of one for the next. */
void hs_history_keep_memory(void);

/* Whether the filter asks for the mmap view. */
bool hs_filter_wants_mappings(const struct hs_filter *filter);

#endif
