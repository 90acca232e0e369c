#include "profiler/os/system.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>

#include "profiler/os/libc.h"

static hs_clock_reader *read_clock = clock_gettime;

void *hs_map(size_t size)
{
    long result = HS_SYSTEM_CALL(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (result < 0)
        return NULL;
    if (size >= 1 << 20) /* our large tables are sparse */
        HS_SYSTEM_CALL(madvise, result, size, MADV_NOHUGEPAGE);
    return (void *)result;
}

void hs_unmap(void *memory, size_t size)
{
    if (memory)
        HS_SYSTEM_CALL(munmap, memory, size);
}

void *hs_map_once(void **place, size_t size)
{
    void *known = HS_LOAD(*place);
    if (known)
        return known;
    void *fresh = hs_map(size);
    if (!fresh || HS_REPLACE(*place, known, fresh))
        return fresh;
    hs_unmap(fresh, size);
    return known;
}

/* In this order, a fork by another thread leaves its child no dangling pointer. */
void hs_unmap_once(void **place, size_t size)
{
    if (*place)
        hs_unmap(HS_EXCHANGE(*place, NULL), size);
}

void hs_wipe(void *memory, size_t size)
{
    uintptr_t start = (uintptr_t)memory, end = start + size;
    uintptr_t low = HS_ROUND_UP(start, HS_PAGE_BYTES), high = end & -HS_PAGE_BYTES;
    if (low >= high || HS_SYSTEM_CALL(madvise, low, high - low, MADV_DONTNEED) != 0)
        low = high = end;
    memset(memory, 0, low - start);
    memset((void *)high, 0, end - high);
}

bool hs_page_is_readable(uintptr_t address)
{
    static const struct timespec at_once;
    enum { UNLIKELY_VALUE = 0x5eed5a17 };
    long result = HS_SYSTEM_CALL(futex, address & -HS_PAGE_BYTES, FUTEX_WAIT_PRIVATE, UNLIKELY_VALUE, &at_once);
    return result == -EAGAIN || result == -ETIMEDOUT;
}

bool hs_commit_pages(void *start, size_t size)
{
    long result = HS_SYSTEM_CALL(madvise, start, size, MADV_POPULATE_WRITE);
    if (result == 0 || result == -EFAULT || result == -ENOMEM)
        return result == 0;
    /* Before Linux 5.14, or under a filter: have the kernel add 0 to a word of each page. */
    for (char *page = start; page < (char *)start + size; page += HS_PAGE_BYTES)
        if (HS_SYSTEM_CALL(futex, page, FUTEX_WAKE_OP_PRIVATE, 0, 0, page, FUTEX_OP(FUTEX_OP_ADD, 0, 0, 0)) < 0)
            return false;
    return true;
}

void hs_nap(const uint32_t *word, uint32_t value)
{
    static const struct timespec millisecond = {.tv_nsec = 1000000};
    HS_SYSTEM_CALL(futex, word, FUTEX_WAIT, value, &millisecond);
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

void hs_clock_start(void)
{
    read_clock = hs_libc_clock();
}

uint64_t hs_coarse_time(void)
{
    struct timespec now;
    read_clock(CLOCK_MONOTONIC_COARSE, &now);
    return nanoseconds(now);
}

uint64_t hs_clock(int clock)
{
    struct timespec now = {0};
    HS_SYSTEM_CALL(clock_gettime, clock, &now);
    return nanoseconds(now);
}

uint64_t hs_random_seed(void)
{
    uint64_t seed = 0;
    if (HS_SYSTEM_CALL(getrandom, &seed, sizeof seed, GRND_NONBLOCK) != sizeof seed)
        seed = hs_mix(hs_mix(hs_clock(CLOCK_REALTIME), (uintptr_t)&seed), (uint64_t)HS_SYSTEM_CALL(getpid));
    return seed;
}

uint64_t hs_soft_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    HS_SYSTEM_CALL(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

uint64_t hs_set_signal_mask(int how, uint64_t mask)
{
    uint64_t before = 0;
    HS_SYSTEM_CALL(rt_sigprocmask, how, &mask, &before, sizeof mask);
    return before;
}
