#include "exporter/base/thread.h"

#include <signal.h>

GThread *hs_thread_start(const char *name, GThreadFunc function, void *context, GError **error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    GThread *thread = g_thread_try_new(name, function, context, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}
