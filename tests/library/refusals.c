/* Linked into a copy of the library. It refuses the library's call number REFUSE among those that ask the kernel for
 * memory, room or a descriptor; with REFUSE_ALL_LATER set, every later one too. It leaves a file `refused` if it did.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/process/configuration.h"

static long error_for(long number)
{
    switch (number) {
    case SYS_mmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
        return ENOMEM;
    case SYS_openat:
        return EMFILE;
    case SYS_flock:
        return ENOLCK;
    case SYS_ftruncate:
    case SYS_mkdirat:
    case SYS_renameat:
        return ENOSPC;
    default:
        return 0;
    }
}

long refusal_of(long number)
{
    static uint64_t calls;
    uint64_t first;
    if (!error_for(number) || !hs_parse_digits(hs_variable("REFUSE"), 10, &first))
        return 0;
    uint64_t call = HS_ADD(calls, 1);
    if (call == first) /* The parentheses keep the macro out. */
        (hs_raw_system_call)(SYS_mknodat, AT_FDCWD, (long)"refused", S_IFREG | 0600, 0, 0, 0);
    return call == first || (call > first && hs_variable("REFUSE_ALL_LATER")) ? -error_for(number) : 0;
}
