#include "exporter/profile/reason.h"

static const char *const names[] = {
    [HS_REASON_PERIODIC] = "periodic",    [HS_REASON_FINAL] = "final",     [HS_REASON_PEAK] = "peak",
    [HS_REASON_FAILURE] = "alloc-failed", [HS_REASON_REQUEST] = "request", [HS_REASON_UNKNOWN] = "unknown",
};

const char *hs_reason_name(enum hs_reason reason)
{
    return names[reason];
}

enum hs_reason hs_reason_named(const char *name)
{
    enum hs_reason reason = 0;
    while (reason < HS_REASON_UNKNOWN && g_strcmp0(name, names[reason]) != 0)
        reason++;
    return reason;
}

enum hs_reason hs_profile_reason(const struct hs_profile *profile)
{
    return hs_reason_named(hs_profile_fact(profile, "reason"));
}
