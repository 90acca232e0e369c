/* All that the library knows of the CPU. The build chooses a folder beside this file, compiles its sources, and names
 * its cpu.h in HS_CPU_HEADER. A port adds such a folder, with these:
 *
 *   - Memory: HS_PAGE_BYTES, which need not be a constant; HS_ADDRESS_LIMIT, above all that the host can map;
 *     HS_ADDRESS_BITS and hs_untagged, for pointers whose top bits the CPU ignores; HS_QUIET_DISTANCE.
 *   - Instructions: hs_raw_system_call, hs_cycles, hs_count_down and HS_MULTIPLY_SHIFT.
 *   - ELF: the three HS_RELOCATION types.
 *   - Unwinding: all that x86_64/frames.h has.
 *   - Patching: HS_DETOUR_BYTES, HS_ISLAND_BYTES, HS_DETOUR_REACH and the two functions below.
 *   - The exported hook on `syscall`, in assembly. */
#ifndef HS_ARCH_CPU_H
#define HS_ARCH_CPU_H

#include "profiler/arch/compiler.h"

enum { HS_WORD = sizeof(uintptr_t) };

/* A frame as it will be when its callee has returned. */
struct hs_registers {
    uintptr_t return_address;
    uintptr_t stack_pointer;
    uintptr_t frame_pointer;
};

#include HS_CPU_HEADER

/* What a patch writes. */
struct hs_detour {
    /* For a place near the function: a jump to the hook, and a copy of the function's first instructions that then
     * jumps back. */
    uint8_t island[HS_ISLAND_BYTES];
    uint8_t jump[HS_DETOUR_BYTES]; /* for the function's start; it leads to the hook */
    uint8_t jump_size;
    uint8_t moved[HS_DETOUR_BYTES]; /* by an instruction's offset in the function, that of its copy in the island */
};

/* Fills a zeroed detour for an island at that address. False if the instructions cannot be moved. */
bool hs_detour_build(struct hs_detour *detour, uintptr_t island, const uint8_t *function, size_t size, void *hook);

/* The protection with which the loader mapped the program's code. */
int hs_program_code_protection(void);

#endif
