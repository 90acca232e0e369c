/* Threads for network work. */
#ifndef HS_BASE_THREAD_H
#define HS_BASE_THREAD_H

#include "exporter/base/lock.h"

/* The new thread blocks every signal: those for the collector pass it by, and a closed socket raises no SIGPIPE. */
GThread *hs_thread_start(const char *name, GThreadFunc function, void *context, GError **error);

/* A moment on the clock of g_get_monotonic_time. */
static inline gint64 hs_seconds_from_now(double seconds)
{
    return g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
}

#endif
