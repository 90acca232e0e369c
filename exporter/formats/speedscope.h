/* speedscope's own JSON. */
#ifndef HS_FORMATS_SPEEDSCOPE_H
#define HS_FORMATS_SPEEDSCOPE_H

#include "exporter/profile/profile.h"

/* A view for each type, opened at `shown_type`. speedscope takes no negative weights, so those get a second view, named
 * `TYPE (negative)`. */
GBytes *hs_speedscope_write(const struct hs_profile *profile, uint32_t shown_type);

#endif
