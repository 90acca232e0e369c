/* pprof's drop_frames and keep_frames, by which a producer hides its allocator's frames. */
#ifndef HS_FORMATS_PRUNE_H
#define HS_FORMATS_PRUNE_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* Removes each frame whose whole name, less its arguments, matches `drop` and not `keep` (which may be ""), and all
 * that it called. Frames with no other frame outside them stay. */
bool hs_profile_prune(struct hs_profile *profile, const char *drop, const char *keep, GError **error);

#endif
