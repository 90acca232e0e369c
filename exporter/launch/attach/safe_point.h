/* Finds a thread that can load a library and allocate where it stands. docs/attach.md has the rules.
 * The caller is a tracer as tracee.h describes it. */
#ifndef HS_LAUNCH_ATTACH_SAFE_POINT_H
#define HS_LAUNCH_ATTACH_SAFE_POINT_H

#include "exporter/arch/borrow.h"
#include "exporter/launch/attach/target.h"

struct hs_safe_point {
    struct hs_saved_thread saved;
    uint64_t frame_top;  /* HS_LARGEST_FRAME bytes below this are free */
    bool frame_was_zero; /* and must be again */
};

/* Leaves that thread stopped. Tries for some seconds, and stops each thread only for a moment meanwhile. */
bool hs_find_safe_point(struct hs_target *target, struct hs_safe_point *point, GError **error);

#endif
