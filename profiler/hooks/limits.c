/* Notices when the host limits itself: its memory, its system calls or its use of the cycle counter. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "profiler/hooks/allocator.h"
#include "profiler/ledger/ledger.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/sampler.h"

/* Making a ledger takes descriptors, a large file and some address space. */
static void before_setting(int resource, const void *limit)
{
    if (limit && (resource == RLIMIT_NOFILE || resource == RLIMIT_FSIZE || resource == RLIMIT_AS))
        hs_process_settle();
}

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
    before_setting(resource, limit);
    return after_setting(HS_NEXT(setrlimit)(resource, limit), resource, limit);
}

HS_EXPORT int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *limit)
{
    before_setting(resource, limit);
    return after_setting(HS_NEXT(setrlimit64)(resource, limit), resource, limit);
}

HS_EXPORT int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *limit, struct rlimit *old)
{
    before_setting(resource, limit);
    return after_setting(HS_NEXT(prlimit)(pid, resource, limit, old), resource, limit);
}

HS_EXPORT int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *limit, struct rlimit64 *old)
{
    before_setting(resource, limit);
    return after_setting(HS_NEXT(prlimit64)(pid, resource, limit, old), resource, limit);
}

/* What a call asks to give up. Another thread may act as soon as the kernel agrees, so we give it up first, and take it
 * back if the kernel refuses. */
enum { SYSTEM_CALLS = 1, CYCLE_COUNTER = 2, PRIVILEGES = 4, STRICT_MODE = SYSTEM_CALLS | CYCLE_COUNTER };

/* In strict mode a sample could need a fatal system call, so this thread takes no more. Its frees still count. */
static void before_restriction(unsigned restriction)
{
    if (restriction)
        hs_process_settle();
    if (restriction & SYSTEM_CALLS)
        hs_process_enter_sandbox();
    if (restriction & CYCLE_COUNTER)
        hs_pace_forbid_timing();
    hs_thread.busy += restriction == STRICT_MODE;
}

static void after_restriction(unsigned restriction, bool is_refused)
{
    HS_VISIT;
    if (!is_refused) {
        if (restriction == STRICT_MODE && hs_process_ready())
            hs_ledger_lost(HS_LEDGER_LOST_STRICT_THREAD);
        return;
    }
    if (restriction & SYSTEM_CALLS)
        hs_process_sandbox_refused();
    if (restriction & CYCLE_COUNTER)
        hs_pace_allow_timing();
    hs_thread.busy -= restriction == STRICT_MODE;
}

static unsigned restriction_of_prctl(int option, long first)
{
    if (option == PR_SET_NO_NEW_PRIVS) /* as comes before Landlock, or a filter that we may not see */
        return PRIVILEGES;
    if (option == PR_SET_SECCOMP)
        return first == SECCOMP_MODE_STRICT ? STRICT_MODE : SYSTEM_CALLS;
    return option == PR_SET_TSC && first == PR_TSC_SIGSEGV ? CYCLE_COUNTER : 0;
}

HS_EXPORT int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    long first = va_arg(list, long), second = va_arg(list, long);
    long third = va_arg(list, long), fourth = va_arg(list, long);
    va_end(list);
    unsigned restriction = restriction_of_prctl(option, first);
    before_restriction(restriction);
    int result = HS_NEXT(prctl)(option, first, second, third, fourth);
    after_restriction(restriction, result == -1);
    return result;
}

/* `syscall` is in the syscall.S of arch/, since a call that switches stacks must find its caller's frame as it was.
 * It uses these three. */
HS_HIDDEN long (*hs_next_syscall)(long number, ...);

HS_HIDDEN void hs_find_next_syscall(void)
{
    hs_objects_start();
    hs_next_syscall = hs_next_symbol("syscall");
}

/* Stands in for `syscall` when the number is SYS_seccomp or SYS_prctl. */
HS_HIDDEN long hs_restricting_syscall(long number, long first, long second, long third, long fourth, long fifth)
{
    unsigned restriction = 0;
    if ((int)number == SYS_prctl)
        restriction = restriction_of_prctl((int)first, second);
    else if ((int)first == SECCOMP_SET_MODE_STRICT || (int)first == SECCOMP_SET_MODE_FILTER)
        restriction = (int)first == SECCOMP_SET_MODE_STRICT ? STRICT_MODE : SYSTEM_CALLS;
    before_restriction(restriction);
    long result = hs_next_syscall(number, first, second, third, fourth, fifth);
    after_restriction(restriction, result == -1);
    return result;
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
