/* What a scan may cost, and what it has used of that. */
#ifndef HS_HOLDERS_PROCESS_ALLOWANCE_H
#define HS_HOLDERS_PROCESS_ALLOWANCE_H

#include <stdint.h>

#include "exporter/base/error.h"

/* 0 is no limit. Free memory and our own cgroup always limit the room. */
struct hs_scan_limits {
    double longest_pause; /* seconds, for all pauses together */
    uint64_t room;        /* bytes that the scan may add to our own */
};

struct hs_allowance {
    struct hs_scan_limits limits;
    double paused;
    uint32_t pauses;
    uint64_t resident_before;
    uint64_t promised; /* what we will have taken at the end of the present step */
};

struct hs_allowance hs_allowance_new(struct hs_scan_limits limits);
/* How much more memory we may take. */
uint64_t hs_allowance_room(const struct hs_allowance *allowance);
/* Fails, and says which limit is in the way, unless we may take `bytes` more. */
bool hs_allowance_check_room(const struct hs_allowance *allowance, uint64_t bytes, GError **error);
/* The same for a step that takes its bytes bit by bit. It also enforces the room. */
bool hs_allowance_begin_step(struct hs_allowance *allowance, uint64_t bytes, GError **error);
/* Whether `bytes` that the present step can do without fit beside it. */
bool hs_allowance_can_spare(struct hs_allowance *allowance, uint64_t bytes);

/* Sets the watchdog to the room that there is now. */
void hs_allowance_enforce(const struct hs_allowance *allowance);

#endif
