/* `run` and the collector inherit the limit on the stack that was meant for a host, which may be too small for reading
 * profiles and debug data. A hard limit cannot be raised, but binds no thread that is given a size. */
#ifndef HS_BASE_STACK_ROOM_H
#define HS_BASE_STACK_ROOM_H

#include <glib.h>

/* Gives `function`'s result. Under a small limit it runs on another thread, and later threads get as much room. */
gpointer hs_call_with_stack_room(GThreadFunc function, gpointer context);

#endif
