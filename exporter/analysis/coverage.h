/* How much of a process's resident memory a profile explains, and what else its reader should know. */
#ifndef HS_ANALYSIS_COVERAGE_H
#define HS_ANALYSIS_COVERAGE_H

#include "exporter/profile/profile.h"

/* Bytes. The five parts add up to `rss`, so none counts twice: a heap or mapping that is larger than what is resident
 * (untouched, swapped out, or overestimated) is cut to fit. */
struct hs_coverage {
    int64_t rss; /* 0 if unknown, and then so is all else */
    int64_t heaps, mappings, stacks, files, rest;
    int64_t kept_free;  /* of `rest`: what malloc's arenas hold beyond the live blocks, at least */
    int64_t explained;  /* heaps and mappings: what has a call stack */
    bool mostly_unseen; /* `rest` is most of `rss`, beyond sampling error and the cost of being a process */
    const char *advice; /* a static sentence or two if `mostly_unseen`, else NULL */
};

/* Takes a profile before any filter. */
struct hs_coverage hs_coverage_of(const struct hs_profile *profile);

/* "RSS 2.0 GB = 200.0 MB sampled heaps + ...". Free with g_free. */
char *hs_coverage_describe(const struct hs_coverage *coverage);

/* Sentences on the profile's notes, losses and widened interval; not yet printable. Free with g_strfreev. */
char **hs_profile_caveats(const struct hs_profile *profile);

#endif
