/* How much of a process's resident memory a profile explains, and what else its reader should know. */
#ifndef HS_ANALYSIS_COVERAGE_H
#define HS_ANALYSIS_COVERAGE_H

#include "exporter/analysis/estimate.h"
#include "exporter/ledger/managers.h"

enum hs_part_kind {
    /* These add up to RSS, with the `earlier` memory of a process that was attached to. */
    HS_PART_HEAPS,           /* the resident share of the sampled heaps */
    HS_PART_FREE,            /* what backs those heaps beyond their live blocks */
    HS_PART_MAPPINGS,        /* the private pages of the mmap view, without threads' stacks */
    HS_PART_SHARED_MAPPINGS, /* its shared pages: a pool of fixed size, unless the view itself grows */
    HS_PART_STACKS,
    HS_PART_SHARED, /* other shared memory */
    HS_PART_FILES,
    HS_PART_UNSEEN,
    /* RSS does not show these. */
    HS_PART_COPIED,       /* inherited pages that the process no longer shares */
    HS_PART_MAPPED_FILES, /* the size of its mappings of data files, resident or not */
    HS_PART_COUNT,
};

/* Bytes. No byte counts twice, and an estimate never displaces a measured part: a heap that is larger than the room
 * that those leave (untouched, swapped out, or overestimated) is cut to fit. */
struct hs_coverage {
    int64_t rss; /* 0 if unknown, and then so is all else */
    /* A part has the variance of the sampled heaps if their estimate went into it. */
    struct hs_estimate parts[HS_PART_COUNT];
    int64_t heaps, mappings, stacks, files, rest; /* the parts of RSS in five groups, for display */
    int64_t kept_free;                            /* of `rest`: the least that HS_PART_FREE can be */
    const char *kept_free_place;
    /* A sixth group: as much as can be left of what was resident when heapsip attached. `earlier_in_heap` of it would
     * otherwise be HS_PART_FREE, and the rest HS_PART_UNSEEN. */
    int64_t earlier, earlier_in_heap;
    int64_t explained;  /* heaps and mappings: what has a call stack */
    bool mostly_unseen; /* `rest` is most of `rss`, beyond sampling error and the cost of being a process */
    const char *advice; /* sentences if `rest` or a runtime's own heap is most of `rss`, else NULL; never freed */
};

/* Takes a profile of the heaps, before any filter. */
struct hs_coverage hs_coverage_of(const struct hs_profile *profile);

/* "RSS 2.0 GB = 200.0 MB sampled heaps + ...". Free with g_free. */
char *hs_coverage_describe(const struct hs_coverage *coverage);

/* The strings are static. */
struct hs_part_words {
    const char *name;   /* for JSON */
    const char *place;  /* follows "it lies in" */
    const char *advice; /* the next thing to try, in sentences */
    bool is_benign;     /* its growth is worth telling, but is no alarm */
};

/* What to say of a part that grows, for the allocator and the runtime of that profile's process. */
struct hs_part_words hs_part_words(const struct hs_profile *profile, enum hs_part_kind part);

/* Sentences if the process has a heap that heapsip recognises and does not sample, else NULL. Never freed. */
const char *hs_unsampled_heap_advice(const struct hs_profile *profile);

/* Sentences on the profile's notes, losses and widened interval; not yet printable. Free with g_strfreev. */
char **hs_profile_caveats(const struct hs_profile *profile);

#endif
