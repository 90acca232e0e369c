/* Our exported hooks are the same on every libc, so some have no next definition among the starting objects. */
#include <errno.h>
#include <string.h>

#include "profiler/os/finder.h"

static int refuse_by_result(void)
{
    return ENOSYS;
}

static long refuse_by_errno(void)
{
    errno = ENOSYS;
    return -1;
}

/* From 1.2.4 on, musl has only the names without the suffix, and its loader maps the others to them. */
static void *find_without_64(const char *name)
{
    char plain[16];
    size_t length = strlen(name) - strlen("64");
    if (length >= sizeof plain || strcmp(name + length, "64") != 0)
        return NULL;
    *(char *)mempcpy(plain, name, length) = 0;
    return hs_next_symbol(plain);
}

HS_COLD void *hs_find_next(const char *name, void **place)
{
    hs_objects_start();
    void *next = hs_next_symbol(name) ?: find_without_64(name);
    /* Before glibc 2.34, a plugin may bring libpthread into a program that started without it. */
    next = next ?: hs_object_symbol(hs_finder_named("/libpthread.so.0"), name);
    if (!next)
        return strncmp(name, "pthread_", strlen("pthread_")) == 0 ? (void *)refuse_by_result : (void *)refuse_by_errno;
    HS_STORE(*place, next);
    return next;
}
