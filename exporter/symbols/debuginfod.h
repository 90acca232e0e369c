/* Asks the servers in DEBUGINFOD_URLS, through libdebuginfod and its cache.
 *
 * Threads: one at a time.
 * Errors:  a line on stderr. After a failure other than "not found", only the cache is used for the rest of the
 * process. */
#ifndef HS_SYMBOLS_DEBUGINFOD_H
#define HS_SYMBOLS_DEBUGINFOD_H

#include "exporter/symbols/elf_file.h"

enum hs_download { HS_DOWNLOAD_DEBUG_FILE, HS_DOWNLOAD_PROGRAM };

/* Sets our time limits in the environment, where the user has set none. Call it before threads start. */
void hs_debuginfod_prepare(void);
/* NULL if no server is set, or none has the file. `name` stands for it in messages. */
struct hs_elf_file *hs_debuginfod_fetch(enum hs_download kind, const char *build_id, const char *name);

#endif
