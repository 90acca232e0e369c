#include "exporter/base/stack_room.h"

#include <pthread.h>
#include <sys/resource.h>

enum { LEAST_STACK_BYTES = 2 << 20 };

gpointer hs_call_with_stack_room(GThreadFunc function, gpointer context)
{
    struct rlimit limit;
    pthread_attr_t attributes;
    if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur >= LEAST_STACK_BYTES ||
        pthread_attr_init(&attributes) != 0)
        return function(context);
    pthread_attr_setstacksize(&attributes, LEAST_STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    GThread *thread = g_thread_try_new("heapsip", function, context, NULL);
    return thread ? g_thread_join(thread) : function(context);
}
