/* One HTML page that needs no network: the verdict on a service and, for the process that shows it best, a timeline,
 * the flame graph of any moment and the diff of any two, the split of RSS, block sizes and ages, churn, and direct
 * mappings.
 * Ownership: nothing is kept; the caller frees the result with g_string_free.
 * Threads:   any.
 * Errors:    NULL, if the history cannot be read. */
#ifndef HS_RENDER_REPORT_H
#define HS_RENDER_REPORT_H

#include <glib.h>

struct hs_filter;
struct hs_scope;

/* `folder` is an output folder, or the folder of one process. `filter` and `scope` may be NULL. */
GString *hs_report(const char *folder, const struct hs_filter *filter, const struct hs_scope *scope, GError **error);

#endif
