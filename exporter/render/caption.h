/* Says which profile a page shows, from the profile's facts. */
#ifndef HS_RENDER_CAPTION_H
#define HS_RENDER_CAPTION_H

#include "exporter/profile/profile.h"

/* "2026-12-25 19:30:00 UTC", for nanoseconds since the Unix epoch; "" for 0. Free with g_free. */
char *hs_caption_time(int64_t time);
/* "process 4242, final profile after 3.2 s, 2026-12-25 19:30:00 UTC", as far as that is known. Free with g_free. */
char *hs_caption_profile(const struct hs_profile *profile);

#endif
