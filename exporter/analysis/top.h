/* Sums a profile by function. Namesakes in other files, and overloads, have rows of their own.
 * Ownership: the profile must outlive the result. */
#ifndef HS_ANALYSIS_TOP_H
#define HS_ANALYSIS_TOP_H

#include "exporter/analysis/estimate.h"
#include "exporter/analysis/site/frames.h"

struct hs_top_row {
    const struct hs_code *code;
    const char *function;
    const char *file;
    const struct hs_code *named_caller; /* of a site that is only an offset, in its largest row; or NULL */
    int64_t line;                       /* of its largest row as a site, or else of its first; 0 if unknown */
    int64_t flat;                       /* with the function innermost */
    struct hs_estimate as_site;         /* with the function as the site */
    struct hs_estimate cumulative;      /* with the function anywhere in the stack, however often */
};

struct hs_top {
    struct hs_estimate total;
    struct hs_top_row *rows; /* by `flat`, then `cumulative`, largest first; none that is all zero */
    uint32_t row_count;
    struct hs_frames *frames;
};

struct hs_top *hs_top_new(const struct hs_profile *profile, uint32_t type);
/* Reorders the rows by `as_site`, or by `cumulative`. */
void hs_top_sort_by_site(struct hs_top *top);
void hs_top_sort_by_cumulative(struct hs_top *top);
void hs_top_free(struct hs_top *top);
typedef struct hs_top hs_top; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_top, hs_top_free)

#endif
