/* heapsip's public interface. There is nothing to link: without libheapsip.so in the process, each call does nothing.
 * Any thread may call. No call changes errno, and strings are copied. */
#ifndef HEAPSIP_H
#define HEAPSIP_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's side. Later versions only add members. */
struct heapsip_interface {
    size_t size;
    int (*request_profile)(void);
    void (*label)(const char *label);
    int (*heap)(const char *name);
    void (*allocated)(int heap, const void *block, size_t size);
    void (*freed)(int heap, const void *block);
};

/* NULL without the library. The address comes from the global offset table, because a linker settles any other weak
 * reference of a program that is not position-independent as 0 for good. */
static __inline__ const struct heapsip_interface *heapsip_interface(void)
{
    const struct heapsip_interface *found = NULL;
#if defined(__x86_64__) && defined(__linux__)
    __asm__(".weak heapsip_library\n\tmovq heapsip_library@GOTPCREL(%%rip), %0" : "=r"(found));
#elif defined(__aarch64__) && defined(__linux__)
    __asm__(".weak heapsip_library\n\tadrp %0, :got:heapsip_library\n\tldr %0, [%0, :got_lo12:heapsip_library]"
            : "=r"(found));
#endif
    return found;
}

/* Has a `request` profile of this moment written soon. If an earlier request is still open, first waits up to two
 * seconds for that. Returns 1, or 0 if this process is not being profiled. */
static __inline__ int heapsip_request_profile(void)
{
    return heapsip_interface() ? heapsip_interface()->request_profile() : 0;
}

/* Gives this thread's later allocations the pprof label `label`; NULL or "" ends that. Use few distinct labels. */
static __inline__ void heapsip_label(const char *label)
{
    if (heapsip_interface())
        heapsip_interface()->label(label);
}

/* The heap of that name, for the two calls below; it appears as `--heap NAME`. Returns -1, which they ignore, if this
 * process is not being profiled, the name is "malloc" or "mmap", or there are 32 heaps already. */
static __inline__ int heapsip_heap(const char *name)
{
    return heapsip_interface() ? heapsip_interface()->heap(name) : -1;
}

/* Call this after a pool hands out a block, or with NULL when it fails to. */
static __inline__ void heapsip_allocated(int heap, const void *block, size_t size)
{
    if (heapsip_interface())
        heapsip_interface()->allocated(heap, block, size);
}

/* Call this before the pool can hand the block out again. */
static __inline__ void heapsip_freed(int heap, const void *block)
{
    if (heapsip_interface())
        heapsip_interface()->freed(heap, block);
}

#ifdef __cplusplus
}
#endif

#endif
