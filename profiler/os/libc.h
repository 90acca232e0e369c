/* What differs among the C libraries that one build runs on: glibc from 2.17 on, and musl.
 *
 * The library links only to functions that all of them have, in versions that glibc 2.17 has. It looks the others up.
 * Everything here needs hs_objects_start. */
#ifndef HS_OS_LIBC_H
#define HS_OS_LIBC_H

#include <time.h>

#include "profiler/arch/compiler.h"

/* Points at the argument count, which the arguments and the environment follow. Set by hs_libc_start. */
extern HS_HIDDEN const long *hs_first_stack;

/* False if this is no libc that we know. Then the hooks may only forward. */
bool hs_libc_start(void);

/* As clock_gettime. It goes to libc or to the kernel directly, since a library that fakes the time may allocate. */
typedef int hs_clock_reader(clockid_t clock, struct timespec *time);
hs_clock_reader *hs_libc_clock(void);
/* As pthread_atfork. */
void hs_libc_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
/* As strerror, without translating or allocating. */
const char *hs_error_text(int number);

#endif
