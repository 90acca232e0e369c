/* Times are nanoseconds; HS_SECOND is one second of them. */
#ifndef HS_BASE_CLOCK_H
#define HS_BASE_CLOCK_H

#include <glib.h>

#include "profiler/ledger/settings.h"

/* The monotonic clock. */
static inline int64_t hs_now(void)
{
    return g_get_monotonic_time() * 1000;
}

#endif
