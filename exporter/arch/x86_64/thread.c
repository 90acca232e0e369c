#include "exporter/arch/cpu.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/ptrace.h>

#include "exporter/arch/calls.h"

enum {
    RESTART_UNLESS_HANDLED = 514, /* the kernel's ERESTARTNOHAND: a signal's handler still turns it into EINTR */
    RED_ZONE = 128,
    CODE_SEGMENT_64 = 0x33,
};

void hs_thread_before_stop(G_GNUC_UNUSED struct hs_thread *thread)
{
}

bool hs_thread_read_registers(struct hs_thread *thread)
{
    return ptrace(PTRACE_GETREGS, thread->id, NULL, &thread->registers) == 0 &&
           ptrace(PTRACE_GETFPREGS, thread->id, NULL, &thread->vectors) == 0;
}

void hs_thread_restart_call(struct hs_thread *thread)
{
    const struct hs_call *call = hs_call_find(thread->registers.orig_rax);
    if (hs_thread_is_native(thread) && call && call->fails_after_stop && (int64_t)thread->registers.rax == -EINTR)
        hs_thread_repeat_call(thread);
}

bool hs_thread_would_resume_call(const struct hs_thread *thread)
{
    enum { RESTART_THROUGH_BLOCK = 516 };
    return hs_thread_is_native(thread) && (int64_t)thread->registers.orig_rax >= 0 &&
           (int64_t)thread->registers.rax == -RESTART_THROUGH_BLOCK;
}

void hs_thread_repeat_call(struct hs_thread *thread)
{
    ptrace(PTRACE_POKEUSER, thread->id, offsetof(struct user, regs.rax), (long)-RESTART_UNLESS_HANDLED);
}

void hs_thread_before_resume(G_GNUC_UNUSED struct hs_thread *thread, G_GNUC_UNUSED int signal)
{
}

bool hs_thread_is_native(const struct hs_thread *thread)
{
    return thread->registers.cs == CODE_SEGMENT_64;
}

bool hs_thread_is_changing_mappings(const struct hs_thread *thread)
{
    return hs_call_changes_mappings(thread->registers.orig_rax);
}

uint64_t hs_thread_instruction(const struct hs_thread *thread)
{
    return thread->registers.rip;
}

uint64_t hs_thread_stack_pointer(const struct hs_thread *thread)
{
    return thread->registers.rsp;
}

uint64_t hs_thread_pointer(const struct hs_thread *thread)
{
    return thread->registers.fs_base;
}

void hs_thread_dwarf_registers(const struct hs_thread *thread, uint64_t registers[HS_DWARF_REGISTERS])
{
    const struct user_regs_struct *all = &thread->registers;
    const uint64_t ordered[] = {all->rax, all->rdx, all->rcx, all->rbx, all->rsi, all->rdi, all->rbp, all->rsp, all->r8,
                                all->r9,  all->r10, all->r11, all->r12, all->r13, all->r14, all->r15, all->rip};
    memcpy(registers, ordered, sizeof ordered);
}

static bool waits_in(const struct hs_thread *thread, struct hs_area libc)
{
    return (int64_t)thread->registers.orig_rax >= 0 && hs_area_has(libc, thread->registers.rip);
}

size_t hs_thread_live_registers(const struct hs_thread *thread, struct hs_area libc,
                                uint64_t values[HS_MAX_LIVE_REGISTERS])
{
    const struct user_regs_struct *all = &thread->registers;
    const uint64_t saved[] = {all->rbx, all->rbp, all->r12, all->r13, all->r14, all->r15, all->rsp};
    const uint64_t scratch[] = {all->rdi, all->rsi, all->rdx, all->r10, all->r8, all->r9, all->rax, all->rcx, all->r11};
    G_STATIC_ASSERT(sizeof saved + sizeof scratch + sizeof thread->vectors.xmm_space ==
                    HS_MAX_LIVE_REGISTERS * sizeof *values);
    void *next = mempcpy(values, saved, sizeof saved);
    next = mempcpy(next, scratch, sizeof scratch);
    memcpy(next, thread->vectors.xmm_space, sizeof thread->vectors.xmm_space);
    if (!waits_in(thread, libc))
        return HS_MAX_LIVE_REGISTERS;
    return G_N_ELEMENTS(saved) + hs_call_arguments(all->orig_rax);
}

uint64_t hs_thread_lowest_live_address(const struct hs_thread *thread, struct hs_area libc)
{
    return thread->registers.rsp - (waits_in(thread, libc) ? 0 : RED_ZONE);
}
