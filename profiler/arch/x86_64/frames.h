/* The stack frames of x86-64, where a call pushes its return address just below the caller's stack pointer. */
#ifndef HS_ARCH_X86_64_FRAMES_H
#define HS_ARCH_X86_64_FRAMES_H

#include <ucontext.h>

/* DWARF's register numbers. */
enum { HS_DWARF_FRAME_POINTER = 6, HS_DWARF_STACK_POINTER = 7, HS_DWARF_RETURN_ADDRESS = 16 };

enum { HS_HAS_LINK_REGISTER = false, HS_FRAME_RECORD_IS_AT_BASE = true };

/* Whether this is one of the CPU's own call frame instructions, without operands, that a walk may skip. */
HS_INLINE bool hs_dwarf_may_skip(uint8_t instruction)
{
    (void)instruction;
    return false;
}

/* How to step from a frame to its caller; see unwind/decode.h. Places are offsets from the frame's base. */
union hs_rule {
    struct {
        uint8_t kind;
        uint32_t module : 12;
        int64_t saved_frame_pointer : 12; /* 0 if the register still holds the caller's */
        int32_t offset;
    };
    uint64_t bits;
};

/* Sets the offset and the places. False if a rule cannot hold them. */
HS_INLINE bool hs_rule_pack(union hs_rule *rule, int32_t offset, int32_t return_address, int32_t frame_pointer)
{
    enum { FARTHEST_SAVE = -2048 };
    if (return_address != -HS_WORD)
        return false;
    rule->offset = offset;
    rule->saved_frame_pointer = frame_pointer <= -2 * HS_WORD && frame_pointer >= FARTHEST_SAVE ? frame_pointer : 0;
    return true;
}

/* The offset of a rule that is based on the stack pointer, and so is not negative. */
HS_INLINE uintptr_t hs_rule_frame_bytes(union hs_rule rule)
{
    return rule.bits >> 32;
}

HS_INLINE intptr_t hs_rule_return_place(union hs_rule rule)
{
    (void)rule;
    return -HS_WORD;
}

/* 0 if the register still holds the caller's. */
HS_INLINE intptr_t hs_rule_frame_pointer_place(union hs_rule rule)
{
    return rule.saved_frame_pointer;
}

/* The return address in a word of the stack, without any signature. */
HS_INLINE uintptr_t hs_return_address_in(uintptr_t word)
{
    return word;
}

HS_INLINE struct hs_registers hs_registers_here(void)
{
    struct hs_registers here;
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=a"(here.return_address), "=c"(here.stack_pointer), "=d"(here.frame_pointer));
    return here;
}

/* mov $SYS_rt_sigreturn, %rax; syscall */
#define HS_SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

/* A signal handler returns with the stack pointer at the kernel's ucontext_t. */
enum { HS_SIGNAL_CONTEXT_BYTES = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP + 1]) };

/* The interrupted instruction has not run, so it is given as if it were a one-byte call. */
HS_INLINE struct hs_registers hs_registers_at_signal(uintptr_t stack_pointer)
{
    const greg_t *saved = ((const ucontext_t *)stack_pointer)->uc_mcontext.gregs;
    return (struct hs_registers){(uintptr_t)saved[REG_RIP] + 1, (uintptr_t)saved[REG_RSP], (uintptr_t)saved[REG_RBP]};
}

HS_INLINE uintptr_t hs_link_at_signal(uintptr_t stack_pointer)
{
    (void)stack_pointer;
    return 0;
}

#endif
