/* Compiler attributes and atomic operations, named once. */
#ifndef HS_ARCH_COMPILER_H
#define HS_ARCH_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HS_EXPORT __attribute__((visibility("default")))
/* On a shared variable's declaration, this saves a load from the global offset table. */
#define HS_HIDDEN __attribute__((visibility("hidden")))
#define HS_INLINE static inline __attribute__((always_inline))
#define HS_NOINLINE __attribute__((noinline))
#define HS_COLD __attribute__((noinline, cold))
/* For a large variable that starts as zeros. These are linked last, so that the small ones share a page: each page that
 * a starting process or a fork child touches costs it a fault. */
#define HS_LARGE __attribute__((section(".bss.large")))
#define HS_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define HS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HS_MIN(left, right) ((left) < (right) ? (left) : (right))
#define HS_MAX(left, right) ((left) > (right) ? (left) : (right))
#define HS_ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))

/* The orders, by the C11 model, since an emulator shows no weak-memory race:
 *   - Whatever is published is written first and then released by one of these, and is found through one of these.
 *   - Loads and read-modify-writes are sequentially consistent, so of two threads that each change a word and then look
 *     at the other's, one sees the change. That costs no instruction on either CPU. A store gives no such promise.
 *   - Plain reads of shared words either check themselves (unwind/rules.h), or are ordered by the host's own handing
 *     over of a block (table/addresses.h).
 *   - The collector reads with pread, and puts a fence between its reads (exporter/ledger/copy.c). */
#define HS_LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define HS_STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define HS_ADD(place, amount) __atomic_add_fetch(&(place), (amount), __ATOMIC_SEQ_CST)
#define HS_SUBTRACT(place, amount) __atomic_sub_fetch(&(place), (amount), __ATOMIC_SEQ_CST)
#define HS_SET_BITS(place, bits) __atomic_or_fetch(&(place), (bits), __ATOMIC_SEQ_CST)
#define HS_EXCHANGE(place, value) __atomic_exchange_n(&(place), (value), __ATOMIC_SEQ_CST)
/* On failure, the variable `expected` gets the value that was found. */
#define HS_REPLACE(place, expected, value) \
    __atomic_compare_exchange_n(&(place), &(expected), (value), false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

typedef unsigned __int128 hs_wide;

/* Stores `value` if it is greater, and says whether it was. */
HS_INLINE bool hs_raise(uint64_t *place, uint64_t value)
{
    for (uint64_t seen = HS_LOAD(*place); seen < value;)
        if (HS_REPLACE(*place, seen, value))
            return true;
    return false;
}

HS_INLINE uint64_t hs_mix(uint64_t hash, uint64_t value)
{
    return ((hash << 29 | hash >> 35) ^ value) * UINT64_C(0x9e3779b97f4a7c15);
}

#endif
