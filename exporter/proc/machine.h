/* All that `holders` knows of the CPU: x86-64. */
#ifndef HS_PROC_MACHINE_H
#define HS_PROC_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

enum { HS_PAGE = 4096, HS_WORD = 8, HS_ADDRESS_BITS = 48, HS_GENERAL_REGISTERS = 16, HS_MAX_LIVE_REGISTERS = 48 };
enum { HS_DWARF_REGISTERS = 17, HS_DWARF_STACK_POINTER = 7, HS_SAVED_REGISTERS = 6 };
#define HS_DWARF_SAVED_REGISTERS 3, 6, 12, 13, 14, 15

struct hs_area {
    uint64_t start, end;
};

static inline bool hs_area_has(struct hs_area range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

struct hs_thread {
    pid_t id;
    bool in_allocator; /* it could not be moved out */
    char name[16];
    struct user_regs_struct registers;
    struct user_fpregs_struct vectors;
};

/* These two need the thread in a ptrace stop. */
bool hs_thread_read_registers(struct hs_thread *thread);
/* A few calls, such as epoll_wait, fail with EINTR after any stop. This makes the kernel run them again. */
void hs_thread_restart_call(struct hs_thread *thread);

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
