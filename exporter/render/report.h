/* One HTML page that needs no network: the verdict on a service, its processes over time and, for each of them, a
 * timeline, the flame graph of any moment and the diff of any two, the split of RSS, block sizes and ages, churn, and
 * direct mappings.
 * Ownership: nothing is kept; the caller frees the result with g_string_free.
 * Threads:   any.
 * Errors:    NULL, if no profile can be read. */
#ifndef HS_RENDER_REPORT_H
#define HS_RENDER_REPORT_H

#include "exporter/analysis/verdict/leaks.h"

struct hs_report_options {
    /* What the verdict was made of. The last two may be NULL. */
    const char *folder;
    const struct hs_filter *filter;
    const struct hs_scope *scope;

    /* For a server's pages. */
    const char *root;                     /* the relative path to the server's `/`; NULL for a file */
    bool only_lists;                      /* it shows no process in detail, and links to each */
    const struct hs_stored_process *only; /* it shows this process, and lists no other */
};

/* It adds to the verdict's stacks. */
GString *hs_report(const struct hs_verdict *verdict, const struct hs_report_options *options, GError **error);
/* A server's front page while there is no verdict, for that `reason`. */
GString *hs_report_absence(const char *root, const char *reason);

#endif
