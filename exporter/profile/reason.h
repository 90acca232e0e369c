/* Why a profile was written, and which of a process's two views it shows. */
#ifndef HS_PROFILE_REASON_H
#define HS_PROFILE_REASON_H

#include "exporter/profile/profile.h"

enum hs_reason {
    HS_REASON_PERIODIC,
    HS_REASON_FINAL,
    HS_REASON_PEAK,
    HS_REASON_FAILURE,
    HS_REASON_REQUEST,
    HS_REASON_UNKNOWN, /* read, but never written */
};

enum hs_view { HS_VIEW_HEAPS, HS_VIEW_MAPPINGS, HS_VIEW_COUNT };

/* As in file names and the `reason` fact. */
const char *hs_reason_name(enum hs_reason reason);
/* `name` may be NULL. */
enum hs_reason hs_reason_named(const char *name);
enum hs_reason hs_profile_reason(const struct hs_profile *profile);

/* Such a profile shows an earlier moment than the one at which it was written. */
static inline bool hs_reason_looks_back(enum hs_reason reason)
{
    return reason == HS_REASON_PEAK || reason == HS_REASON_FAILURE;
}

/* Such profiles follow the process's life at its period, up to its end. */
static inline bool hs_reason_is_scheduled(enum hs_reason reason)
{
    return reason == HS_REASON_PERIODIC || reason == HS_REASON_FINAL;
}

#endif
