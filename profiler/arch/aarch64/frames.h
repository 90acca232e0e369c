/* The stack frames of AArch64. A call leaves its return address in the link register, and a function that calls others
 * saves it anywhere in its frame, perhaps signed, and normally just above its caller's frame pointer. */
#ifndef HS_ARCH_AARCH64_FRAMES_H
#define HS_ARCH_AARCH64_FRAMES_H

#include <signal.h>
#include <ucontext.h>

/* DWARF's register numbers. */
enum { HS_DWARF_FRAME_POINTER = 29, HS_DWARF_RETURN_ADDRESS = 30, HS_DWARF_STACK_POINTER = 31 };

enum { HS_HAS_LINK_REGISTER = true, HS_FRAME_RECORD_IS_AT_BASE = false };

/* These two say that the return address is signed from here on. We strip any signature, so we need not know. */
HS_INLINE bool hs_dwarf_may_skip(uint8_t instruction)
{
    enum { NEGATE_RA_STATE_WITH_PC = 0x2c, NEGATE_RA_STATE = 0x2d };
    return instruction == NEGATE_RA_STATE || instruction == NEGATE_RA_STATE_WITH_PC;
}

/* How to step from a frame to its caller; see unwind/decode.h. Frames of up to 4 MiB fit. */
union hs_rule {
    struct {
        uint32_t kind : 4;
        uint32_t module : 12;
        uint64_t frame_pointer_words : 6; /* below the return address; 0 if the register still holds the caller's */
        uint64_t return_words : 19;       /* below the frame's base */
        int64_t offset : 23;
    };
    uint64_t bits;
};

/* Sets the offset and the places, which are offsets from the frame's base. False if a rule cannot hold them. */
HS_INLINE bool hs_rule_pack(union hs_rule *rule, int32_t offset, int32_t return_address, int32_t frame_pointer)
{
    enum { LARGEST_FRAME = (4 << 20) - HS_WORD, FARTHEST_SAVE = 63 * HS_WORD };
    if (return_address > 0 || return_address < -LARGEST_FRAME || return_address % HS_WORD != 0 ||
        offset > LARGEST_FRAME || offset < -LARGEST_FRAME)
        return false;
    int64_t distance = (int64_t)return_address - frame_pointer;
    rule->offset = offset;
    rule->return_words = (uint32_t)-return_address / HS_WORD;
    rule->frame_pointer_words = distance > 0 && distance <= FARTHEST_SAVE ? (uint64_t)distance / HS_WORD : 0;
    return true;
}

/* The offset of a rule that is based on the stack pointer, and so is not negative. */
HS_INLINE uintptr_t hs_rule_frame_bytes(union hs_rule rule)
{
    return (uintptr_t)rule.offset;
}

HS_INLINE intptr_t hs_rule_return_place(union hs_rule rule)
{
    return -(intptr_t)rule.return_words * HS_WORD;
}

/* 0 if the register still holds the caller's. */
HS_INLINE intptr_t hs_rule_frame_pointer_place(union hs_rule rule)
{
    return rule.frame_pointer_words ? hs_rule_return_place(rule) - (intptr_t)rule.frame_pointer_words * HS_WORD : 0;
}

/* The return address in a word of the stack, without any signature. The hint is XPACLRI, which older CPUs ignore. */
HS_INLINE uintptr_t hs_return_address_in(uintptr_t word)
{
    register uintptr_t link __asm__("x30") = word;
    __asm__("hint 7" : "+r"(link));
    return link;
}

/* Claiming the link register makes the compiler save it first. */
HS_INLINE struct hs_registers hs_registers_here(void)
{
    register uintptr_t address __asm__("x9"), stack __asm__("x10"), frame __asm__("x11");
    __asm__ volatile("mov %2, x29; mov %1, sp; adr %0, ." : "=r"(address), "=r"(stack), "=r"(frame) : : "x30");
    return (struct hs_registers){address, stack, frame};
}

/* mov x8, #SYS_rt_sigreturn; svc 0 */
#define HS_SIGNAL_RETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"

/* A signal handler returns with the stack pointer at the kernel's siginfo_t, which a ucontext_t follows. */
enum { HS_SIGNAL_CONTEXT_BYTES = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.pstate) };

HS_INLINE const mcontext_t *hs_context_at_signal(uintptr_t stack_pointer)
{
    return &((const ucontext_t *)(stack_pointer + sizeof(siginfo_t)))->uc_mcontext;
}

/* The interrupted instruction has not run, so it is given as if it were a one-byte call. */
HS_INLINE struct hs_registers hs_registers_at_signal(uintptr_t stack_pointer)
{
    const mcontext_t *saved = hs_context_at_signal(stack_pointer);
    return (struct hs_registers){saved->pc + 1, saved->sp, saved->regs[HS_DWARF_FRAME_POINTER]};
}

HS_INLINE uintptr_t hs_link_at_signal(uintptr_t stack_pointer)
{
    return hs_return_address_in(hs_context_at_signal(stack_pointer)->regs[HS_DWARF_RETURN_ADDRESS]);
}

#endif
