/* Holds a GMutex until the end of the enclosing block. */
#ifndef HS_COLLECTOR_LOCKED_H
#define HS_COLLECTOR_LOCKED_H

#include <glib.h>

#define HS_LOCKED(mutex) G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(mutex)

#endif
