#include "exporter/launch/attach/errand.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* make/exporter.mk compiles this file without instrumentation, and without calls that the source does not show. */
#define INLINE __attribute__((always_inline)) static inline

INLINE void append_number(char *text, long number)
{
    while (*text)
        text++;
    for (long rest = number; rest >= 10; rest /= 10)
        text++;
    do
        *text-- = (char)('0' + number % 10);
    while (number /= 10);
}

INLINE void copy_text(char *to, const char *from, size_t room)
{
    while (from && *from && --room)
        *to++ = *from++;
    *to = '\0';
}

INLINE long make_file(struct hs_errand *errand, const int *host_errno)
{
    long file = errand->system_call(SYS_memfd_create, errand->name, (long)MFD_CLOEXEC);
    long written = file < 0 ? -1 : errand->system_call(SYS_write, file, errand->image, errand->image_size);
    if (written == (long)errand->image_size)
        append_number(errand->path, file);
    else
        errand->failure = written < 0 ? *host_errno : ENOSPC;
    return file;
}

/* A message that the host has yet to fetch from dlerror is set aside meanwhile. */
INLINE void open_library(struct hs_errand *errand, int *host_errno)
{
    void **error_state = (void **)((char *)host_errno + errand->error_state_at), *pending = NULL;
    if (errand->error_state_at) {
        pending = *error_state;
        *error_state = NULL;
    }
    struct link_map *library = errand->open_library(errand->path, RTLD_NOW | RTLD_LOCAL);
    if (library) {
        errand->entry = (hs_attach_function *)(library->l_addr + errand->entry_offset);
        /* A debugger would open that path, and find a descriptor of its own. */
        copy_text(library->l_name, errand->name, sizeof errand->name);
    } else if (errand->last_error) {
        copy_text(errand->complaint, errand->last_error(), sizeof errand->complaint);
        errand->last_error(); /* frees it */
    }
    if (errand->error_state_at)
        *error_state = pending;
}

__attribute__((section("hs_errand"))) void hs_errand_run(struct hs_errand *errand)
{
    int *host_errno = errand->errno_location(), saved_errno = *host_errno;
    if (!errand->entry) {
        long file = errand->image_size ? make_file(errand, host_errno) : -1;
        if (!errand->failure)
            open_library(errand, host_errno);
        if (file >= 0)
            errand->system_call(SYS_close, file);
    }
    if (errand->entry)
        errand->plan = errand->entry(errand->request, errand->variables);
    *host_errno = saved_errno;
    __atomic_store_n(&errand->state, HS_ERRAND_WAITING, __ATOMIC_RELEASE);
    /* Unlike a sleep, this keeps what the kernel has noted of the thread's own interrupted call. */
    errand->system_call(SYS_ppoll, NULL, 0L, &errand->patience, NULL, 0L);
    *host_errno = saved_errno;
    errand->state = HS_ERRAND_LEAVING;
}
