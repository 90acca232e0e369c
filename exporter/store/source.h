/* A SOURCE is a file, `-`, a folder or a URL.
 * Errors: NULL, and a message that names the source and the cause. */
#ifndef HS_STORE_SOURCE_H
#define HS_STORE_SOURCE_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* A folder gives its newest profile, or its peak if the process freed most of its heap on the way out, and says so on
 * stderr; with `mappings`, those of its mmap view. Unless `name` is NULL it gets what was read, fit to show to people
 * (g_free), also after an error. */
struct hs_profile *hs_source_read(const char *source, bool mappings, char **name, GError **error);

/* The same choice within the folder of one process, without a word. `path` is as `name` above. */
struct hs_profile *hs_source_read_process(const char *folder, bool mappings, char **path, GError **error);

/* One file of a history, with the names that came late and those that symbols/later.h finds. */
struct hs_profile *hs_load_stored(const char *path, GError **error);

#endif
