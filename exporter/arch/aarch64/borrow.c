#include "exporter/arch/borrow.h"

#include <errno.h>
#include <glib.h>
#include <linux/audit.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { INSTRUCTION_BYTES = 4, CALL_NUMBER = 8, LINK_REGISTER = 30, BRANCH_TYPE = 3 << 10 };
/* Register sets and records that older headers lack. */
enum { SET_SVE = 0x405, SET_STREAMING_SVE = 0x40b, SET_MATRIX = 0x40c, SET_SHADOW_STACK = 0x410 };
enum { RECORD_VECTORS = 0x46508001, RECORD_SVE = 0x53564501, SVE_IS_LIVE = 1 };

/* The start of each scalable set. Vectors and predicates follow, laid out as in a frame. */
struct scalable_set {
    uint32_t size, largest_size;
    uint16_t vector_bytes, largest_vector_bytes, flags, reserved;
};

struct vector_record {
    uint32_t kind, size, status, control;
    __uint128_t vectors[32];
};

struct sve_record {
    uint32_t kind, size;
    uint16_t vector_bytes, flags, reserved[2];
};

struct frame {
    siginfo_t unused;
    ucontext_t context;
};

const struct hs_instructions hs_call_and_return = {8, {0x01, 0, 0, 0xd4, 0xc0, 0x03, 0x5f, 0xd6}};
const struct hs_instructions hs_signal_return = {8, {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4}};
const uint32_t hs_audit_architecture = AUDIT_ARCH_AARCH64;

static bool transfer(int request, const struct hs_saved_thread *saved, long set, void *registers, size_t size)
{
    return ptrace(request, saved->thread.id, set, &(struct iovec){registers, size}) == 0;
}

int64_t hs_thread_system_call(const struct hs_thread *thread, uint64_t arguments[HS_CALL_ARGUMENTS])
{
    memcpy(arguments, thread->registers.all.regs, HS_CALL_ARGUMENTS * sizeof *arguments);
    return thread->registers.is_at_call ? (int64_t)thread->registers.all.regs[CALL_NUMBER] : -1;
}

static size_t sve_record_size(const struct scalable_set *set)
{
    size_t registers = 32 * set->vector_bytes + 17 * (set->vector_bytes / 8);
    return (sizeof(struct sve_record) + registers + 15) & -(size_t)16;
}

static bool uses_matrices_or_shadow_stack(const struct hs_saved_thread *saved)
{
    struct scalable_set streaming = {0}, matrix = {0};
    uint64_t shadow_stack = 0;
    transfer(PTRACE_GETREGSET, saved, SET_STREAMING_SVE, &streaming, sizeof streaming);
    transfer(PTRACE_GETREGSET, saved, SET_MATRIX, &matrix, sizeof matrix);
    transfer(PTRACE_GETREGSET, saved, SET_SHADOW_STACK, &shadow_stack, sizeof shadow_stack);
    return streaming.flags & SVE_IS_LIVE || matrix.size > sizeof matrix || shadow_stack & 1;
}

/* The kernel has moved the thread back to such a call, and would have made it fail for any handler. */
static void prepare_for_handler(hs_general_registers *own)
{
    int64_t number = own->noted.number;
    if (own->is_rewound || own->all.pc != own->noted.instruction - INSTRUCTION_BYTES ||
        (number != SYS_ppoll && number != SYS_pselect6 && number != SYS_nanosleep && number != SYS_clock_nanosleep &&
         number != SYS_restart_syscall))
        return;
    own->all.pc += INSTRUCTION_BYTES;
    own->all.regs[0] = (uint64_t)-EINTR;
    own->is_rewound = true;
}

bool hs_thread_save(struct hs_saved_thread *saved)
{
    struct scalable_set set = {0};
    if (uses_matrices_or_shadow_stack(saved) ||
        !transfer(PTRACE_GETREGSET, saved, NT_PRSTATUS, &saved->resumed, sizeof saved->resumed))
        return false;
    prepare_for_handler(&saved->thread.registers);
    /* No system call keeps more than the plain vectors. */
    if (!saved->thread.registers.is_at_call)
        transfer(PTRACE_GETREGSET, saved, SET_SVE, &set, sizeof set);
    saved->state_size = set.flags & SVE_IS_LIVE ? set.size : 0;
    const size_t room = sizeof((mcontext_t *)NULL)->__reserved - sizeof(struct vector_record) - 16;
    return !saved->state_size ||
           (sve_record_size(&set) <= room && transfer(PTRACE_GETREGSET, saved, SET_SVE, saved->state, set.size));
}

static void write_vectors(const struct hs_saved_thread *saved, uint8_t *records)
{
    const hs_vector_registers *vectors = &saved->thread.vectors;
    struct vector_record plain = {RECORD_VECTORS, sizeof plain, vectors->fpsr, vectors->fpcr, {0}};
    memcpy(plain.vectors, vectors->vregs, sizeof plain.vectors);
    records = mempcpy(records, &plain, sizeof plain);
    if (!saved->state_size)
        return;
    struct scalable_set set;
    memcpy(&set, saved->state, sizeof set);
    struct sve_record sve = {.kind = RECORD_SVE, .size = sve_record_size(&set), .vector_bytes = set.vector_bytes};
    memcpy(mempcpy(records, &sve, sizeof sve), saved->state + sizeof set, sve.size - sizeof sve);
}

uint64_t hs_frame_build(const struct hs_saved_thread *saved, G_GNUC_UNUSED uint64_t signal_return, uint64_t top,
                        uint8_t image[HS_LARGEST_FRAME])
{
    /* The kernel rejects these flags without a word, and so leaves the alternate stack as it is. */
    struct frame frame = {.context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE};
    mcontext_t *machine = &frame.context.uc_mcontext;
    memcpy(&frame.context.uc_sigmask, &saved->signal_mask, sizeof saved->signal_mask);
    memcpy(machine->regs, saved->resumed.regs, sizeof machine->regs);
    machine->sp = saved->resumed.sp;
    machine->pc = saved->resumed.pc;
    machine->pstate = saved->resumed.pstate;
    write_vectors(saved, machine->__reserved);
    uint64_t address = (top - sizeof frame) & -UINT64_C(16);
    memset(image, 0, HS_LARGEST_FRAME);
    memcpy(image + HS_LARGEST_FRAME - (top - address), &frame, sizeof frame);
    return address;
}

bool hs_thread_divert(const struct hs_saved_thread *saved, const struct hs_diversion *diversion)
{
    struct user_regs_struct all = saved->resumed;
    memcpy(all.regs, diversion->arguments, sizeof diversion->arguments);
    all.regs[CALL_NUMBER] = (uint64_t)diversion->system_call;
    all.regs[LINK_REGISTER] = diversion->signal_return;
    all.sp = diversion->frame;
    all.pc = diversion->code;
    all.pstate &= ~(uint64_t)BRANCH_TYPE;
    return transfer(PTRACE_SETREGSET, saved, NT_PRSTATUS, &all, sizeof all);
}

int64_t hs_thread_result(const struct hs_thread *thread)
{
    return (int64_t)thread->registers.all.regs[0];
}

bool hs_thread_restore(struct hs_saved_thread *saved)
{
    return transfer(PTRACE_SETREGSET, saved, NT_PRFPREG, &saved->thread.vectors, sizeof saved->thread.vectors) &&
           (!saved->state_size || transfer(PTRACE_SETREGSET, saved, SET_SVE, saved->state, saved->state_size)) &&
           transfer(PTRACE_SETREGSET, saved, NT_PRSTATUS, &saved->resumed, sizeof saved->resumed);
}

bool hs_thread_move(struct hs_thread *thread, uint64_t instruction)
{
    struct user_regs_struct *all = &thread->registers.all;
    all->pc = instruction;
    return ptrace(PTRACE_SETREGSET, thread->id, (long)NT_PRSTATUS, &(struct iovec){all, sizeof *all}) == 0;
}
