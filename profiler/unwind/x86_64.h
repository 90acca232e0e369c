/* What unwinding knows of the CPU. */
#ifndef HS_UNWIND_X86_64_H
#define HS_UNWIND_X86_64_H

#include <ucontext.h>

#include "profiler/os/x86_64.h"

/* DWARF's register numbers. */
enum { HS_DWARF_FRAME_POINTER = 6, HS_DWARF_STACK_POINTER = 7, HS_DWARF_RETURN_ADDRESS = 16 };

enum { HS_WORD = sizeof(uintptr_t) };

/* A frame as it will be when its callee has returned. */
struct hs_registers {
    uintptr_t return_address;
    uintptr_t stack_pointer;
    uintptr_t frame_pointer;
};

HS_INLINE struct hs_registers hs_registers_here(void)
{
    struct hs_registers here;
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=a"(here.return_address), "=c"(here.stack_pointer), "=d"(here.frame_pointer));
    return here;
}

/* A signal handler returns with the stack pointer at the kernel's ucontext_t. */
enum { HS_SIGNAL_CONTEXT_BYTES = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP + 1]) };

/* The interrupted instruction has not run, so it is given as if it were a one-byte call. */
HS_INLINE struct hs_registers hs_registers_at_signal(uintptr_t stack_pointer)
{
    const greg_t *saved = ((const ucontext_t *)stack_pointer)->uc_mcontext.gregs;
    return (struct hs_registers){(uintptr_t)saved[REG_RIP] + 1, (uintptr_t)saved[REG_RSP], (uintptr_t)saved[REG_RBP]};
}

#endif
