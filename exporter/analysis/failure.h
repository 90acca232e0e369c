/* The allocation that a process was refused last. */
#ifndef HS_ANALYSIS_FAILURE_H
#define HS_ANALYSIS_FAILURE_H

#include "exporter/store/service.h"

struct hs_failure {
    double bytes;
    double seconds;    /* since the process began */
    char *site, *file; /* "" if unknown */
    int64_t line;      /* 0 if unknown */
};

/* Each gives NULL if there is none. The first takes an `alloc-failed` profile. */
struct hs_failure *hs_failure_of_profile(const struct hs_profile *profile);
struct hs_failure *hs_failure_of_process(const struct hs_stored_process *process);
void hs_failure_free(struct hs_failure *failure);
typedef struct hs_failure hs_failure; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_failure, hs_failure_free)

/* "3.0 GB refused to load_image (image.c:12)". Free with g_free. */
char *hs_describe_failure(const struct hs_failure *failure);

/* Sentences on how the process ended or that it still runs, and on `failure`, which may be NULL. Free with g_free. */
char *hs_describe_fate(const struct hs_stored_process *process, const struct hs_failure *failure);

#endif
