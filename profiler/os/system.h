/* What the library needs of the kernel. Calls are raw: none sets errno or is a cancellation point.
 * Everything here may be used inside a hook, unless it says otherwise. */
#ifndef HS_OS_SYSTEM_H
#define HS_OS_SYSTEM_H

#include <sys/syscall.h>

#include "profiler/arch/cpu.h"

/* HS_SYSTEM_CALL(close, descriptor) gives the result, or an error number negated. */
#define HS_SYSTEM_CALL(name, ...) HS_SYSTEM_CALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define HS_SYSTEM_CALL_PADDED(number, first, second, third, fourth, fifth, sixth, ...) \
    hs_raw_system_call(number, (long)(first), (long)(second), (long)(third), (long)(fourth), (long)(fifth), \
                       (long)(sixth))

/* Zeroed private memory, or NULL. */
void *hs_map(size_t size);
void hs_unmap(void *memory, size_t size);
/* Zeroes a static array, and gives its whole pages back. */
void hs_wipe(void *memory, size_t size);
/* Unmaps what hs_map_once gave, if it did. */
void hs_unmap_once(void **place, size_t size);
/* The memory at `*place`, mapped by the first thread that asks; NULL if there is none to be had. */
void *hs_map_once(void **place, size_t size);

/* Asks the kernel, with a call that sandboxes allow. */
bool hs_page_is_readable(uintptr_t address);
/* Puts pages behind a shared mapping, so that a full tmpfs is a failure here and not a SIGBUS later. */
bool hs_commit_pages(void *start, size_t size);

/* Sleeps for at most a millisecond, and not at all unless `*word` is `value`. */
void hs_nap(const uint32_t *word, uint32_t value);

/* CLOCK_MONOTONIC to within a tick, in nanoseconds. The coarse clock needs no system call on any hardware. */
uint64_t hs_coarse_time(void);
/* Needs hs_objects_start, and comes before hs_coarse_time. */
void hs_clock_start(void);

/* These are for start-up and fork only. */
uint64_t hs_clock(int clock);
uint64_t hs_random_seed(void);
uint64_t hs_soft_limit(int resource);
/* Returns the mask that was in force. */
uint64_t hs_set_signal_mask(int how, uint64_t mask);

#endif
