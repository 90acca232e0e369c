/* x86-64's part of exporter/arch/cpu.h. */
#ifndef HS_EXPORTER_ARCH_X86_64_CPU_H
#define HS_EXPORTER_ARCH_X86_64_CPU_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

enum { HS_PAGE = 4096, HS_ADDRESS_BITS = 48 };
enum { HS_ELF_MACHINE = EM_X86_64, HS_LONGEST_CALL = 7 };
enum { HS_GENERAL_REGISTERS = 16, HS_MAX_LIVE_REGISTERS = 48 };
enum { HS_DWARF_REGISTERS = 17, HS_DWARF_STACK_POINTER = 7, HS_SAVED_REGISTERS = 6 };
#define HS_DWARF_SAVED_REGISTERS 3, 6, 12, 13, 14, 15

enum { HS_LOCALS_ARE_ABOVE = false, HS_TLS_VECTOR_AT = 8, HS_DESCRIPTOR_SELF = 0, HS_DESCRIPTOR_SECOND_SELF = 16 };

typedef struct user_regs_struct hs_general_registers;
typedef struct user_fpregs_struct hs_vector_registers;

static inline uint64_t hs_without_tag(uint64_t pointer)
{
    return pointer;
}

static inline uint64_t hs_without_signature(uint64_t return_address)
{
    return return_address;
}

#endif
