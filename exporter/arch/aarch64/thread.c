/* By the time of a stop, this kernel has forgotten the number of the thread's system call. It has also either moved the
 * thread back to run the call again, or put the result in place of the first argument. */
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "exporter/arch/calls.h"
#include "exporter/arch/cpu.h"
#include "exporter/base/kernel_file.h"

enum { INSTRUCTION_BYTES = 4, CALL_NUMBER = 8, FIRST_SAVED = 19, LINK_REGISTER = 30 };
#define SYSTEM_CALL 0xd4000001u /* svc 0 */
#define ANY_TAG (UINT64_C(1) << 56)

/* False also if the thread's set has another size, as a 32-bit program's has. */
static bool transfer(int request, const struct hs_thread *thread, long set, void *registers, size_t size)
{
    struct iovec buffer = {registers, size};
    return ptrace(request, thread->id, set, &buffer) == 0 && buffer.iov_len == size;
}

static bool is_system_call(const struct hs_thread *thread, uint64_t address)
{
    uint64_t pair = (uint64_t)ptrace(PTRACE_PEEKTEXT, thread->id, address - address % HS_WORD, NULL);
    return (uint32_t)(pair >> address % HS_WORD * 8) == SYSTEM_CALL;
}

static struct hs_system_call read_call(const struct hs_thread *thread)
{
    g_autofree char *text = hs_kernel_text("/proc/%d/syscall", thread->id);
    g_auto(GStrv) fields = g_strsplit(text, " ", -1);
    uint64_t words[sizeof(struct hs_system_call) / HS_WORD];
    struct hs_system_call call = {.number = -1};
    if (g_strv_length(fields) != G_N_ELEMENTS(words))
        return call;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = g_ascii_strtoull(fields[i], NULL, 0);
    memcpy(&call, words, sizeof call);
    return call;
}

void hs_thread_before_stop(struct hs_thread *thread)
{
    thread->registers.noted = read_call(thread);
}

bool hs_thread_read_registers(struct hs_thread *thread)
{
    hs_general_registers *own = &thread->registers;
    struct iovec buffer = {&own->all, sizeof own->all};
    if (ptrace(PTRACE_GETREGSET, thread->id, (long)NT_PRSTATUS, &buffer) != 0)
        return false;
    own->is_native = buffer.iov_len == sizeof own->all;
    own->is_rewound = false;
    own->is_at_call = own->is_native &&
                      (is_system_call(thread, own->all.pc) || is_system_call(thread, own->all.pc - INSTRUCTION_BYTES));
    return !own->is_native ||
           (transfer(PTRACE_GETREGSET, thread, NT_ARM_TLS, &own->thread_pointer, sizeof own->thread_pointer) &&
            transfer(PTRACE_GETREGSET, thread, NT_PRFPREG, &thread->vectors, sizeof thread->vectors));
}

/* Whether the call that failed is the one that was noted, and not a later one from the same place. The kernel still has
 * its first argument, and shows that while the thread has a call's number. */
static bool has_left_noted_call(const struct hs_thread *thread)
{
    int number = (int)thread->registers.all.regs[CALL_NUMBER], none = -1;
    if (!transfer(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &number, sizeof number))
        return false;
    struct hs_system_call last = read_call(thread);
    transfer(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &none, sizeof none);
    return memcmp(&last, &thread->registers.noted, sizeof last) == 0;
}

void hs_thread_restart_call(struct hs_thread *thread)
{
    hs_general_registers *own = &thread->registers;
    const struct hs_call *call = hs_call_find((uint64_t)own->noted.number);
    if (!own->is_at_call || !call || !call->fails_after_stop || (int64_t)own->all.regs[0] != -EINTR ||
        !has_left_noted_call(thread))
        return;
    /* This ends the mask that epoll_pwait set, so that a signal which the program blocks elsewhere waits for the call.
     */
    uint64_t mask;
    if (ptrace(PTRACE_GETSIGMASK, thread->id, sizeof mask, &mask) == 0)
        ptrace(PTRACE_SETSIGMASK, thread->id, sizeof mask, &mask);
    struct user_regs_struct rewound = own->all;
    rewound.regs[0] = own->noted.arguments[0];
    rewound.pc -= INSTRUCTION_BYTES;
    own->is_rewound = transfer(PTRACE_SETREGSET, thread, NT_PRSTATUS, &rewound, sizeof rewound);
}

/* This kernel does not show whether the wait has a timeout. */
bool hs_thread_would_resume_call(const struct hs_thread *thread)
{
    const hs_general_registers *own = &thread->registers;
    uint64_t number = own->all.regs[CALL_NUMBER];
    return own->is_at_call && is_system_call(thread, own->all.pc) &&
           (number == SYS_futex || number == SYS_nanosleep || number == SYS_clock_nanosleep);
}

/* The kernel swaps the call's number only if the counter is as it left it. A tag changes it for the kernel, and the CPU
 * drops the tag. */
void hs_thread_repeat_call(struct hs_thread *thread)
{
    struct user_regs_struct tagged = thread->registers.all;
    tagged.pc |= ANY_TAG;
    thread->registers.is_rewound = transfer(PTRACE_SETREGSET, thread, NT_PRSTATUS, &tagged, sizeof tagged);
}

static uint64_t signal_set(const char *status, const char *key)
{
    return g_ascii_strtoull(hs_kernel_field(status, key) ?: "", NULL, 16);
}

/* If a handler is about to run, the program expects its EINTR after all. */
void hs_thread_before_resume(struct hs_thread *thread, int signal)
{
    if (!thread->registers.is_rewound)
        return;
    g_autofree char *status = hs_kernel_text("/proc/%d/status", thread->id);
    uint64_t pending = signal_set(status, "SigPnd:") | signal_set(status, "ShdPnd:");
    pending |= signal ? UINT64_C(1) << (signal - 1) : 0;
    if (pending & signal_set(status, "SigCgt:") & ~signal_set(status, "SigBlk:"))
        transfer(PTRACE_SETREGSET, thread, NT_PRSTATUS, &thread->registers.all, sizeof thread->registers.all);
}

bool hs_thread_is_native(const struct hs_thread *thread)
{
    return thread->registers.is_native;
}

bool hs_thread_is_changing_mappings(const struct hs_thread *thread)
{
    return thread->registers.is_at_call && hs_call_changes_mappings(thread->registers.all.regs[CALL_NUMBER]);
}

uint64_t hs_thread_instruction(const struct hs_thread *thread)
{
    return thread->registers.all.pc;
}

uint64_t hs_thread_stack_pointer(const struct hs_thread *thread)
{
    return thread->registers.all.sp;
}

uint64_t hs_thread_pointer(const struct hs_thread *thread)
{
    return thread->registers.thread_pointer;
}

void hs_thread_dwarf_registers(const struct hs_thread *thread, uint64_t registers[HS_DWARF_REGISTERS])
{
    memcpy(registers, thread->registers.all.regs, sizeof thread->registers.all.regs);
    registers[LINK_REGISTER] = hs_without_signature(registers[LINK_REGISTER]);
    registers[HS_DWARF_STACK_POINTER] = thread->registers.all.sp;
}

size_t hs_thread_live_registers(const struct hs_thread *thread, struct hs_area libc,
                                uint64_t values[HS_MAX_LIVE_REGISTERS])
{
    enum { KEPT = HS_DWARF_REGISTERS - FIRST_SAVED };
    G_STATIC_ASSERT(HS_DWARF_REGISTERS + sizeof thread->vectors.vregs / HS_WORD == HS_MAX_LIVE_REGISTERS);
    uint64_t general[HS_DWARF_REGISTERS];
    hs_thread_dwarf_registers(thread, general);
    void *next = mempcpy(values, general + FIRST_SAVED, KEPT * sizeof *general);
    next = mempcpy(next, general, FIRST_SAVED * sizeof *general);
    memcpy(next, thread->vectors.vregs, sizeof thread->vectors.vregs);
    bool waits = thread->registers.is_at_call && hs_area_has(libc, thread->registers.all.pc);
    return waits ? KEPT + hs_call_arguments(general[CALL_NUMBER]) : HS_MAX_LIVE_REGISTERS;
}

/* There is no red zone. */
uint64_t hs_thread_lowest_live_address(const struct hs_thread *thread, G_GNUC_UNUSED struct hs_area libc)
{
    return thread->registers.all.sp;
}
