/* AArch64's part of exporter/arch/cpu.h. */
#ifndef HS_EXPORTER_ARCH_AARCH64_CPU_H
#define HS_EXPORTER_ARCH_AARCH64_CPU_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>
#include <unistd.h>

#define HS_PAGE ((uint64_t)getpagesize())
enum { HS_ADDRESS_BITS = 48 };
enum { HS_ELF_MACHINE = EM_AARCH64, HS_LONGEST_CALL = 4 };
enum { HS_GENERAL_REGISTERS = 32, HS_MAX_LIVE_REGISTERS = 96 };
enum { HS_DWARF_REGISTERS = 32, HS_DWARF_STACK_POINTER = 31, HS_SAVED_REGISTERS = 11 };
#define HS_DWARF_SAVED_REGISTERS 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29

/* The two words are the ends of the list of robust mutexes, while that is empty. */
enum { HS_LOCALS_ARE_ABOVE = true, HS_TLS_VECTOR_AT = 0, HS_DESCRIPTOR_SELF = 224, HS_DESCRIPTOR_SECOND_SELF = 216 };

/* What /proc/TID/syscall shows. The number is -1 outside a call. */
struct hs_system_call {
    int64_t number;
    uint64_t arguments[6], stack_pointer, instruction;
};

typedef struct {
    struct user_regs_struct all;
    uint64_t thread_pointer;
    bool is_native;
    bool is_at_call;             /* the last or the next instruction is a system call */
    bool is_rewound;             /* by hs_thread_restart_call or hs_thread_repeat_call */
    struct hs_system_call noted; /* by hs_thread_before_stop */
} hs_general_registers;
typedef struct user_fpsimd_struct hs_vector_registers;

/* The CPU ignores a pointer's top byte. */
static inline uint64_t hs_without_tag(uint64_t pointer)
{
    return pointer << 8 >> 8;
}

/* The hint is XPACLRI, which CPUs that cannot sign ignore. */
static inline uint64_t hs_without_signature(uint64_t return_address)
{
    register uint64_t link __asm__("x30") = return_address;
    __asm__("hint 7" : "+r"(link));
    return link;
}

#endif
