/* Says what a variable without a name is, from what stripping leaves: exported and imported functions, and the texts
 * that the code prints. These are the file's constants, and never what the heap stores. */
#ifndef HS_HOLDERS_LIVE_HINTS_H
#define HS_HOLDERS_LIVE_HINTS_H

#include "exporter/holders/process/images.h"

/* Such as `sqlite3+0x4b768 (passed to sqlite3_errcode)`. `uses` is from hs_code_data_uses. Free with g_free. */
char *hs_name_by_uses(const struct hs_loaded *image, const GArray *uses, uint64_t variable);

#endif
