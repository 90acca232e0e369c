/* The system calls that a stopped thread may be in. */
#ifndef HS_EXPORTER_ARCH_CALLS_H
#define HS_EXPORTER_ARCH_CALLS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

static const struct hs_call {
    int number;
    unsigned arguments;
    bool fails_after_stop; /* and has done nothing by then; signal(7) has the list */
} hs_calls[] = {
    {SYS_epoll_pwait, 6, true},     {SYS_epoll_pwait2, 6, true},
    {SYS_rt_sigtimedwait, 4, true}, {SYS_semop, 3, true},
    {SYS_semtimedop, 4, true},      {SYS_io_getevents, 5, true},
    {SYS_io_uring_enter, 6, true},  {SYS_read, 3, true},
    {SYS_readv, 3, true},           {SYS_recvfrom, 6, true},
    {SYS_recvmsg, 3, true},         {SYS_recvmmsg, 5, true},
    {SYS_write, 3, true},           {SYS_writev, 3, true},
    {SYS_sendto, 6, true},          {SYS_sendmsg, 3, true},
    {SYS_sendmmsg, 4, true},        {SYS_sendfile, 4, true},
    {SYS_splice, 6, true},          {SYS_accept, 3, true},
    {SYS_accept4, 4, true},         {SYS_connect, 3, true},
    {SYS_nanosleep, 2, false},      {SYS_clock_nanosleep, 4, false},
    {SYS_rt_sigsuspend, 2, false},  {SYS_wait4, 4, false},
    {SYS_futex, 4, false},          {SYS_restart_syscall, 4, false},
#ifdef SYS_epoll_wait /* Newer CPUs lack these. */
    {SYS_epoll_wait, 4, true},      {SYS_pause, 0, false},
    {SYS_poll, 3, false},
#endif
};

static inline const struct hs_call *hs_call_find(uint64_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hs_calls); i++)
        if (number == (uint64_t)hs_calls[i].number)
            return &hs_calls[i];
    return NULL;
}

static inline unsigned hs_call_arguments(uint64_t number)
{
    enum { MOST = 6 };
    const struct hs_call *call = hs_call_find(number);
    return call ? call->arguments : MOST;
}

static inline bool hs_call_changes_mappings(uint64_t number)
{
    return number == SYS_brk || number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
           number == SYS_mprotect || number == SYS_madvise;
}

#endif
