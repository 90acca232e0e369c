/* x86-64. Include profiler/arch/cpu.h, which lists what a CPU must provide. */
#ifndef HS_ARCH_X86_64_CPU_H
#define HS_ARCH_X86_64_CPU_H

#include <elf.h>

#include "profiler/arch/x86_64/frames.h"

#define HS_PAGE_BYTES ((uintptr_t)4096)
#define HS_ADDRESS_LIMIT ((uintptr_t)1 << 47)
/* The kernel hands out addresses downwards from the libraries, so those this far below them stay free. */
#define HS_QUIET_DISTANCE ((uintptr_t)1 << 42)

/* An untagged pointer fits in this many bits, also with five-level page tables. */
enum { HS_ADDRESS_BITS = 56 };

HS_INLINE uintptr_t hs_untagged(uintptr_t pointer)
{
    return pointer;
}

/* The most that a patch writes, the room for what it displaces, and how far away that room may be. */
enum { HS_DETOUR_BYTES = 6, HS_ISLAND_BYTES = 96, HS_DETOUR_REACH = 1 << 30 };

enum {
    HS_RELOCATION_CALL = R_X86_64_JUMP_SLOT,
    HS_RELOCATION_ADDRESS = R_X86_64_GLOB_DAT,
    HS_RELOCATION_POINTER = R_X86_64_64,
};

HS_INLINE long hs_raw_system_call(long number, long first, long second, long third, long fourth, long fifth, long sixth)
{
    register long r10 __asm__("r10") = fourth;
    register long r8 __asm__("r8") = fifth;
    register long r9 __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

HS_INLINE uint64_t hs_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

/* Subtracts, and says whether that reached or passed zero. Compilers need three more instructions for this. */
HS_INLINE bool hs_count_down(uint64_t *counter, uint64_t amount)
{
    bool reached;
    __asm__("subq %2, %0" : "+m"(*counter), "=@ccbe"(reached) : "er"(amount));
    return reached;
}

/* The top `32 - shift` bits of the product of the address's low half, in two instructions. */
#define HS_MULTIPLY_SHIFT(address, factor, shift) \
    ({ \
        uintptr_t result_; \
        __asm__("imul %2, %k1, %k0; shr %3, %k0" : "=r"(result_) : "r"(address), "i"(factor), "i"(shift) : "cc"); \
        result_; \
    })

#endif
