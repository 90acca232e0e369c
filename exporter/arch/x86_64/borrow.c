#include "exporter/arch/borrow.h"

#include <cpuid.h>
#include <glib.h>
#include <linux/audit.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
    CALL_BYTES = 2,
    DIRECTION_FLAG = 0x400,
    /* The kernel's ERESTARTSYS and ERESTART_RESTARTBLOCK; those between are alike. */
    FIRST_RESTART = 512,
    LAST_RESTART = 516,
    /* In the image of XSAVE. ptrace keeps the enabled features where a frame has its struct _fpx_sw_bytes. */
    SOFTWARE_BYTES_AT = 464,
    LIVE_FEATURES_AT = 512,
    SMALLEST_XSAVE = 576,
    TILE_DATA = 18,
    HAS_XSAVE_AND_STACK_SEGMENT = 7,
};

const struct hs_instructions hs_call_and_return = {3, {0x0f, 0x05, 0xc3}};
const struct hs_instructions hs_signal_return = {9, {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}};
const uint32_t hs_audit_architecture = AUDIT_ARCH_X86_64;

int64_t hs_thread_system_call(const struct hs_thread *thread, uint64_t arguments[HS_CALL_ARGUMENTS])
{
    const struct user_regs_struct *all = &thread->registers;
    const uint64_t given[] = {all->rdi, all->rsi, all->rdx, all->r10, all->r8, all->r9};
    memcpy(arguments, given, sizeof given);
    return MAX((int64_t)all->orig_rax, -1);
}

bool hs_thread_save(struct hs_saved_thread *saved)
{
    struct iovec buffer = {saved->state, sizeof saved->state};
    bool has_xsave = ptrace(PTRACE_GETREGSET, saved->thread.id, (long)NT_X86_XSTATE, &buffer) == 0;
    saved->state_size = has_xsave ? buffer.iov_len : 0;
    return saved->state_size < sizeof saved->state &&
           ptrace(PTRACE_GETREGS, saved->thread.id, NULL, &saved->resumed) == 0;
}

static uint32_t size_for(uint64_t features)
{
    uint32_t most = SMALLEST_XSAVE, size, offset, unused;
    for (unsigned feature = 2; feature < 63; feature++)
        if (features >> feature & 1 && __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused))
            most = MAX(most, offset + size);
    return most;
}

/* The kernel restores no more than SSE unless the size is one that this thread may have, and a mark follows. A thread
 * has room for tiles only once it has used them, and some kernels look for the mark at the end of that room. */
static void write_vectors(const struct hs_saved_thread *saved, uint8_t *state)
{
    if (!saved->state_size) {
        memcpy(state, &saved->thread.vectors, SOFTWARE_BYTES_AT);
        return;
    }
    uint64_t enabled, live;
    memcpy(state, saved->state, saved->state_size);
    memcpy(&enabled, state + SOFTWARE_BYTES_AT, sizeof enabled);
    memcpy(&live, state + LIVE_FEATURES_AT, sizeof live);
    uint64_t features = live | (enabled & ~(UINT64_C(1) << TILE_DATA));
    const uint32_t size = features == enabled ? (uint32_t)saved->state_size : size_for(features);
    const uint32_t mark = FP_XSTATE_MAGIC2;
    struct _fpx_sw_bytes description = {
        .magic1 = FP_XSTATE_MAGIC1, .extended_size = size + sizeof mark, .xstate_bv = features, .xstate_size = size};
    memcpy(state + SOFTWARE_BYTES_AT, &description, sizeof description);
    memcpy(state + size, &mark, sizeof mark);
    memcpy(state + saved->state_size, &mark, sizeof mark);
}

/* rt_sigreturn restarts no call, so the frame points at the call's instruction. */
static void write_registers(struct user_regs_struct all, greg_t *frame)
{
    if ((int64_t)all.orig_rax >= 0 && -all.rax >= FIRST_RESTART && -all.rax <= LAST_RESTART) {
        all.rax = all.orig_rax;
        all.rip -= CALL_BYTES;
    }
    const uint64_t ordered[] = {all.r8,
                                all.r9,
                                all.r10,
                                all.r11,
                                all.r12,
                                all.r13,
                                all.r14,
                                all.r15,
                                all.rdi,
                                all.rsi,
                                all.rbp,
                                all.rbx,
                                all.rdx,
                                all.rax,
                                all.rcx,
                                all.rsp,
                                all.rip,
                                all.eflags,
                                all.cs | all.ss << 48};
    G_STATIC_ASSERT(G_N_ELEMENTS(ordered) == REG_CSGSFS + 1);
    memcpy(frame, ordered, sizeof ordered);
}

uint64_t hs_frame_build(const struct hs_saved_thread *saved, uint64_t signal_return, uint64_t top,
                        uint8_t image[HS_LARGEST_FRAME])
{
    uint64_t base = top - HS_LARGEST_FRAME;
    uint64_t state = (top - MAX(saved->state_size, SMALLEST_XSAVE) - sizeof(uint32_t)) & -UINT64_C(64);
    /* The kernel rejects these flags without a word, and so leaves the alternate stack as it is. */
    ucontext_t context = {.uc_flags = HAS_XSAVE_AND_STACK_SEGMENT, .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE};
    uint64_t frame = ((state - sizeof context) & -UINT64_C(16)) - HS_WORD;
    write_registers(saved->resumed, context.uc_mcontext.gregs);
    context.uc_mcontext.fpregs = (fpregset_t)state;
    memcpy(&context.uc_sigmask, &saved->signal_mask, sizeof saved->signal_mask);
    memset(image, 0, HS_LARGEST_FRAME);
    write_vectors(saved, image + (state - base));
    memcpy(mempcpy(image + (frame - base), &signal_return, HS_WORD), &context, sizeof context);
    return frame;
}

bool hs_thread_divert(const struct hs_saved_thread *saved, const struct hs_diversion *diversion)
{
    struct user_regs_struct all = saved->resumed;
    all.rip = diversion->code;
    all.rsp = diversion->frame;
    all.rax = (uint64_t)diversion->system_call;
    all.orig_rax = UINT64_MAX;
    all.eflags &= ~(uint64_t)DIRECTION_FLAG;
    unsigned long long *arguments[] = {&all.rdi, &all.rsi, &all.rdx, &all.r10, &all.r8, &all.r9};
    for (size_t i = 0; i < HS_CALL_ARGUMENTS; i++)
        *arguments[i] = diversion->arguments[i];
    return ptrace(PTRACE_SETREGS, saved->thread.id, NULL, &all) == 0;
}

int64_t hs_thread_result(const struct hs_thread *thread)
{
    return (int64_t)thread->registers.rax;
}

bool hs_thread_restore(struct hs_saved_thread *saved)
{
    pid_t id = saved->thread.id;
    long failed = saved->state_size ? ptrace(PTRACE_SETREGSET, id, (long)NT_X86_XSTATE,
                                             &(struct iovec){saved->state, saved->state_size})
                                    : ptrace(PTRACE_SETFPREGS, id, NULL, &saved->thread.vectors);
    return !failed && ptrace(PTRACE_SETREGS, id, NULL, &saved->resumed) == 0;
}

bool hs_thread_move(struct hs_thread *thread, uint64_t instruction)
{
    thread->registers.rip = instruction;
    return ptrace(PTRACE_POKEUSER, thread->id, offsetof(struct user, regs.rip), instruction) == 0;
}
