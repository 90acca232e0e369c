/* AArch64. Include profiler/arch/cpu.h, which lists what a CPU must provide. */
#ifndef HS_ARCH_AARCH64_CPU_H
#define HS_ARCH_AARCH64_CPU_H

#include <elf.h>

#include "profiler/arch/aarch64/frames.h"

/* 4, 16 or 64 KiB, as the kernel was built. It is 0 until first asked for; threads that race store the same value. */
extern HS_HIDDEN uintptr_t hs_page_bytes;
uintptr_t hs_find_page_bytes(void);
#define HS_PAGE_BYTES (__atomic_load_n(&hs_page_bytes, __ATOMIC_RELAXED) ?: hs_find_page_bytes())

/* A kernel with 52-bit addresses goes above this only for a program that asks. Blocks may lie there; code and stacks
 * that do end a walk. */
#define HS_ADDRESS_LIMIT ((uintptr_t)1 << 48)
/* The kernel hands out addresses downwards from the libraries. It may have been built with as few as 39 bits. */
#define HS_QUIET_DISTANCE ((uintptr_t)1 << (64 - __builtin_clzl((uintptr_t)&hs_page_bytes) - 5))

/* The CPU ignores a pointer's top byte, where allocators keep tags. */
enum { HS_ADDRESS_BITS = 56 };

HS_INLINE uintptr_t hs_untagged(uintptr_t pointer)
{
    return pointer & (((uintptr_t)1 << HS_ADDRESS_BITS) - 1);
}

/* The most that a patch writes, the room for what it displaces, and how far away that room may be. */
enum { HS_DETOUR_BYTES = 8, HS_ISLAND_BYTES = 64, HS_DETOUR_REACH = 1 << 26 };

enum {
    HS_RELOCATION_CALL = R_AARCH64_JUMP_SLOT,
    HS_RELOCATION_ADDRESS = R_AARCH64_GLOB_DAT,
    HS_RELOCATION_POINTER = R_AARCH64_ABS64,
};

HS_INLINE long hs_raw_system_call(long number, long first, long second, long third, long fourth, long fifth, long sixth)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second;
    register long x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth;
    register long x4 __asm__("x4") = fifth;
    register long x5 __asm__("x5") = sixth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

/* The generic timer, scaled from its 24 MHz to 1 GHz to about the pace of a CPU. The barrier keeps the CPU from reading
 * it early. */
HS_INLINE uint64_t hs_cycles(void)
{
    uint64_t ticks, frequency;
    __asm__("mrs %0, cntfrq_el0" : "=r"(frequency));
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks * (UINT32_C(3000000000) / HS_MAX((uint32_t)frequency, 1));
}

/* Subtracts, and says whether that reached or passed zero. */
HS_INLINE bool hs_count_down(uint64_t *counter, uint64_t amount)
{
    uint64_t before = *counter;
    *counter = before - amount;
    return before <= amount;
}

/* The top `32 - shift` bits of the product of the address's low half. */
#define HS_MULTIPLY_SHIFT(address, factor, shift) ((uintptr_t)((uint32_t)(address) * (factor) >> (shift)))

#endif
