#include "profiler/os/libc.h"

#include <string.h>
#include <sys/auxv.h>

#include "profiler/os/finder.h"
#include "profiler/os/system.h"

extern void *__libc_stack_end __attribute__((weak));
extern HS_HIDDEN void *__dso_handle;

const long *hs_first_stack;

/* From the top down, the first stack holds the bytes of AT_RANDOM, the pairs of the auxiliary vector, the pointers to
 * the environment and to the arguments, and the argument count. Only the vector's keys and the count are small. */
static const long *find_argument_count(void)
{
    enum { KEY_LIMIT = 256 };
    long random = (long)getauxval(AT_RANDOM);
    const long *word = (const long *)(random & -(long)sizeof *word) - 2;
    while (word[0] != AT_RANDOM || word[1] != random)
        word--;
    while (word[-2] > 0 && word[-2] < KEY_LIMIT)
        word -= 2;
    const long *vector = word;
    do
        word--;
    while (*word <= 0 || *word >= vector - word || word[*word + 1] != 0);
    return word;
}

bool hs_libc_start(void)
{
    if (!hs_objects_libc() || !hs_finder_works())
        return false;
    hs_first_stack = &__libc_stack_end ? __libc_stack_end : find_argument_count();
    return true;
}

static int ask_kernel_for_time(clockid_t clock, struct timespec *time)
{
    return (int)HS_SYSTEM_CALL(clock_gettime, clock, time);
}

/* In an old glibc, clock_gettime crashes until libc's own constructor has run. */
hs_clock_reader *hs_libc_clock(void)
{
    void *reader = hs_finder_needs_guard()
                       ? hs_first_symbol("__vdso_clock_gettime") ?: hs_first_symbol("__kernel_clock_gettime")
                       : hs_object_symbol(hs_objects_libc(), "clock_gettime");
    return reader ?: (void *)ask_kernel_for_time;
}

void hs_libc_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    /* musl's function does not look at the last argument. */
    int (*add)(void (*)(void), void (*)(void), void (*)(void), void *) =
        hs_first_symbol(hs_is_musl() ? "pthread_atfork" : "__register_atfork");
    add(before, in_parent, in_child, __dso_handle);
}

const char *hs_error_text(int number)
{
    const struct link_map *libc = hs_objects_libc();
    const char *(*describe)(int) = hs_object_symbol(libc, "strerrordesc_np");
    const char *const *texts = hs_object_symbol(libc, "sys_errlist");
    const int *count = hs_object_symbol(libc, "sys_nerr");
    if (describe)
        return describe(number);
    return texts && count && number < *count ? texts[number] : strerror(number);
}
