/* Included ahead of each host that is built for glibc 2.17 or musl, to stand in for conveniences of newer glibc. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#ifdef __GLIBC__
#define mallinfo2 mallinfo
#define _Fork fork
#define SECCOMP_RET_KILL_PROCESS 0x80000000U

static inline void *reallocarray(void *block, size_t count, size_t size)
{
    if (!__builtin_mul_overflow(count, size, &size))
        return realloc(block, size);
    errno = ENOMEM;
    return NULL;
}
#else
#define __rlimit_resource_t int
#define __GLIBC_PREREQ(major, minor) 1
#define mallopt(option, value) ((void)0)
#define malloc_trim(padding) ((void)0)
#endif

static inline void closefrom(int first)
{
    for (int descriptor = first; descriptor < 4096; descriptor++)
        close(descriptor);
}

#define _SC_MINSIGSTKSZ (-1)
#define sysconf(name) ((name) == _SC_MINSIGSTKSZ ? (long)(getauxval(51 /* AT_MINSIGSTKSZ */) ?: 4096) : sysconf(name))
