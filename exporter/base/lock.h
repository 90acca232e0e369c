/* Holds a GMutex until the end of the enclosing block. */
#ifndef HS_BASE_LOCK_H
#define HS_BASE_LOCK_H

#include <glib.h>

#define HS_LOCK_FOR_SCOPE(mutex) g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(mutex)

#endif
