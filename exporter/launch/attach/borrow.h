/* Runs an errand on a thread of the process, and gives the thread back as it was.
 * At every moment the thread can finish and restore itself alone. If we die, only the errand's mapping is left behind.
 * The caller is a tracer as tracee.h describes it. */
#ifndef HS_LAUNCH_ATTACH_BORROW_H
#define HS_LAUNCH_ATTACH_BORROW_H

#include "exporter/launch/attach/errand.h"
#include "exporter/launch/attach/target.h"

/* Copies `errand` and `image` (which may be NULL) into the process, and the former back. */
bool hs_borrow_thread(struct hs_target *target, struct hs_errand *errand, GBytes *image, GError **error);

#endif
