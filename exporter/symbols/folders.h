/* The ELF files below the folders that the user has named, by build id. There is one such index in a process.
 *
 * Threads: one at a time. */
#ifndef HS_SYMBOLS_FOLDERS_H
#define HS_SYMBOLS_FOLDERS_H

#include <glib.h>

/* The path may also be that of one file. Nothing is read before the first question. */
void hs_symbol_folders_add(const char *path);
/* The paths of the files whose build id may be this one. They last as long as the process. */
const GSList *hs_symbol_folders_find(const char *build_id);

#endif
