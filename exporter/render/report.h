/* The history of one process as one HTML page that needs no network: the leak verdict, a timeline, the flame graph of
 * any moment and the diff of any two, the split of RSS, block sizes and ages, churn, and direct mappings.
 * Ownership: nothing is kept; the caller frees the result with g_string_free.
 * Threads:   any.
 * Errors:    NULL, if the history cannot be read. */
#ifndef HS_RENDER_REPORT_H
#define HS_RENDER_REPORT_H

#include <glib.h>

struct hs_filter;

/* `folder` is the folder of one process. `filter` may be NULL. */
GString *hs_report(const char *folder, const struct hs_filter *filter, GError **error);

#endif
