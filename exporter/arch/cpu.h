/* All that the exporter knows of the CPU. The build chooses a folder beside this file, compiles its sources, and names
 * its cpu.h in HS_EXPORTER_CPU_HEADER. A port adds such a folder, with the functions below and these definitions:
 *   - HS_PAGE, which need not be a constant, and HS_ADDRESS_BITS;
 *   - HS_ELF_MACHINE, and HS_LONGEST_CALL in bytes;
 *   - the two types of registers, their counts, and their numbers in DWARF;
 *   - hs_without_tag and hs_without_signature, which take the extra bits off a pointer and a return address;
 *   - HS_LOCALS_ARE_ABOVE: thread-locals lie above the thread pointer and glibc's descriptor just below, or else the
 *     locals lie below and the descriptor at it. HS_TLS_VECTOR_AT is an offset from the thread pointer. The words at
 *     the descriptor's offsets HS_DESCRIPTOR_SELF and HS_DESCRIPTOR_SECOND_SELF both point at the former. */
#ifndef HS_EXPORTER_ARCH_CPU_H
#define HS_EXPORTER_ARCH_CPU_H

#include <stddef.h>
#include <sys/types.h>

#include "exporter/base/area.h"
#include HS_EXPORTER_CPU_HEADER

enum { HS_WORD = sizeof(uintptr_t) };

bool hs_code_ends_in_call(const uint8_t code[HS_LONGEST_CALL]);

/* Each of these looks for a pattern that starts at `code`, which need not be the start of an instruction, and reads at
 * most HS_LONGEST_PATTERN bytes. So a match is only likely. A port may never match: `holders` then has fewer names. */
enum { HS_LONGEST_PATTERN = 32 };
/* A direct call whose first argument is a constant. `callee` counts from `code`. */
bool hs_code_calls_with_constant(const uint8_t *code, uint32_t *argument, int64_t *callee);
/* A store of a constant to where a register points. */
bool hs_code_stores_constant(const uint8_t *code, uint32_t *value);
/* In the rest, `code` lies at `address`. */
struct hs_data_use {
    uint64_t at, target;
    bool takes_address; /* rather than reading or writing what is there */
    bool is_first_argument;
};
/* A use of data at a fixed place. */
bool hs_code_uses_data(const uint8_t *code, uint64_t address, struct hs_data_use *use);
/* A call or a far jump: to `target`, or with `is_indirect` to where the word there points. */
bool hs_code_branches(const uint8_t *code, uint64_t address, uint64_t *target, bool *is_indirect);

struct hs_thread {
    pid_t id;
    bool in_allocator; /* it could not be moved out */
    char name[16];
    hs_general_registers registers;
    hs_vector_registers vectors;
};

/* Call this just before each request to stop. */
void hs_thread_before_stop(struct hs_thread *thread);
/* These three need the thread in a ptrace stop. */
bool hs_thread_read_registers(struct hs_thread *thread);
/* A few calls, such as epoll_wait, fail with EINTR after any stop. This makes the kernel run them again. */
void hs_thread_restart_call(struct hs_thread *thread);
/* Whether the kernel may go on with the thread's timed wait through restart_syscall.
 * If so, the second function makes it run the call anew instead, with its whole timeout. */
bool hs_thread_would_resume_call(const struct hs_thread *thread);
void hs_thread_repeat_call(struct hs_thread *thread);
/* Call this just before the thread goes on, with the signal that it is given then, or 0. */
void hs_thread_before_resume(struct hs_thread *thread, int signal);

/* Takes the registers that a note of a core file has, if any. For NT_PRSTATUS, pass its field `pr_reg`. */
void hs_thread_take_note(struct hs_thread *thread, uint32_t type, const void *bytes, size_t size);

bool hs_thread_is_native(const struct hs_thread *thread);
bool hs_thread_is_changing_mappings(const struct hs_thread *thread);
uint64_t hs_thread_instruction(const struct hs_thread *thread);
uint64_t hs_thread_stack_pointer(const struct hs_thread *thread);
uint64_t hs_thread_pointer(const struct hs_thread *thread);
void hs_thread_dwarf_registers(const struct hs_thread *thread, uint64_t registers[HS_DWARF_REGISTERS]);

/* A thread that waits inside a function of `libc` has nothing live in scratch registers or below its stack pointer.
 * The general registers come first. */
size_t hs_thread_live_registers(const struct hs_thread *thread, struct hs_area libc,
                                uint64_t values[HS_MAX_LIVE_REGISTERS]);
uint64_t hs_thread_lowest_live_address(const struct hs_thread *thread, struct hs_area libc);

#endif
