/* Names of generated code that came late, as from a perf map that is written at exit, serve a process's earlier
 * profiles too. They are taken, by address, from the newest profile in the same folder.
 * Threads: any. The names of the last folder are kept, so a history is best read in one go. */
#ifndef HS_STORE_LATE_NAMES_H
#define HS_STORE_LATE_NAMES_H

#include "exporter/profile/profile.h"

/* `path` is the file that `profile` was read from. No file is opened unless it has generated code without a name. */
void hs_add_late_names(struct hs_profile *profile, const char *path);

#endif
