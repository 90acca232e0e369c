/* Notices when the host limits itself: its memory, its system calls or its use of the cycle counter. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "profiler/hooks/allocator.h"
#include "profiler/ledger/names.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/sampler.h"

/* Both kinds of struct rlimit start with the soft limit. */
static int after_setting(int result, int resource, const void *limit)
{
    if (result == 0 && limit && (resource == RLIMIT_AS || resource == RLIMIT_DATA) &&
        *(const rlim_t *)limit != RLIM_INFINITY)
        hs_allocator_watch_failures();
    return result;
}

HS_EXPORT int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    return after_setting(HS_NEXT(setrlimit)(resource, limit), resource, limit);
}

HS_EXPORT int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *limit)
{
    return after_setting(HS_NEXT(setrlimit64)(resource, limit), resource, limit);
}

HS_EXPORT int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *limit, struct rlimit *old)
{
    return after_setting(HS_NEXT(prlimit)(pid, resource, limit, old), resource, limit);
}

HS_EXPORT int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *limit, struct rlimit64 *old)
{
    return after_setting(HS_NEXT(prlimit64)(pid, resource, limit, old), resource, limit);
}

/* A sample may need a system call, so this thread takes no more. Its frees need none, and still count. */
static void before_strict_mode(void)
{
    hs_process_enter_sandbox();
    hs_pace_stop_timing();
    if (hs_process_ready())
        hs_ledger_note("A thread asked for strict seccomp mode, so its later allocations are unseen.", "", "");
    hs_thread.busy++;
}

/* A call that has no filter only asks whether filters exist. */
static void before_control(long option, long first, long second)
{
    if (option == PR_SET_SECCOMP && first == SECCOMP_MODE_STRICT)
        before_strict_mode();
    else if (option == PR_SET_SECCOMP && second != 0)
        hs_process_enter_sandbox();
    else if (option == PR_SET_TSC && first == PR_TSC_SIGSEGV)
        hs_pace_stop_timing();
}

HS_EXPORT int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    long first = va_arg(list, long), second = va_arg(list, long);
    long third = va_arg(list, long), fourth = va_arg(list, long);
    va_end(list);
    before_control(option, first, second);
    return HS_NEXT(prctl)(option, first, second, third, fourth);
}

/* `syscall` is in the syscall.S of arch/, since a call that switches stacks must find its caller's frame as it was.
 * It calls this for the two numbers below, or when it does not know the next `syscall` yet. */
HS_HIDDEN void *hs_next_syscall;

HS_HIDDEN void hs_before_syscall(long number, long first, long second, long third)
{
    hs_objects_start();
    hs_next_syscall = hs_next_symbol("syscall");
    /* libseccomp probes for features with calls that have no filter. */
    if (number == SYS_seccomp && first == SECCOMP_SET_MODE_STRICT && second == 0)
        before_strict_mode();
    else if (number == SYS_seccomp && first == SECCOMP_SET_MODE_FILTER && third != 0)
        hs_process_enter_sandbox();
    else if (number == SYS_prctl)
        before_control(first, second, third);
}

static bool overcommit_is_off(void)
{
    enum { NEVER = '2' };
    char mode = 0;
    long descriptor = HS_SYSTEM_CALL(openat, AT_FDCWD, "/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        HS_SYSTEM_CALL(read, descriptor, &mode, 1);
        HS_SYSTEM_CALL(close, descriptor);
    }
    return mode == NEVER;
}

static void start(void)
{
    if (hs_soft_limit(RLIMIT_AS) != RLIM_INFINITY || hs_soft_limit(RLIMIT_DATA) != RLIM_INFINITY || overcommit_is_off())
        hs_allocator_watch_failures();
}

static const struct hs_part limits = {.start = start};
HS_REGISTER_PART(limits);
