/* One download from the servers in DEBUGINFOD_URLS. Each folder of exporter/linkage/ has its way to make it.
 * Threads: one at a time. */
#ifndef HS_SYMBOLS_DOWNLOAD_H
#define HS_SYMBOLS_DOWNLOAD_H

#include "exporter/base/error.h"
#include "exporter/symbols/debuginfod.h"

/* Comes before a download, and may be repeated. The error says what to install. */
bool hs_download_start(GError **error);
/* Gives 0 and the file's `path` in the cache, or an error number: ENOENT if no server has it, ETIME if time ran out. */
int hs_download(enum hs_download kind, const char *build_id, const char *progress_text, char **path);

#endif
