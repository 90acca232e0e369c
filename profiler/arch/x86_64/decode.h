/* Decodes the instructions that compilers make of ordinary code. */
#ifndef HS_ARCH_X86_64_DECODE_H
#define HS_ARCH_X86_64_DECODE_H

#include "profiler/arch/compiler.h"

enum { HS_RSP = 4, HS_RBP = 5, HS_TWO_BYTES = 0x100 };

struct hs_instruction {
    uint16_t opcode;
    uint8_t length;    /* 0 if it is unknown */
    uint8_t in_opcode; /* the register of a push or a pop */
    uint8_t field;     /* the register in ModRM, or more of the opcode */
    int8_t operand;    /* the register that ModRM's operand is, or -1 for memory */
    uint8_t distance;  /* the offset of a distance from its own end, to code or to data; 0 if it has none */
    int32_t immediate;
};

struct hs_instruction hs_instruction_at(const uint8_t *start);
/* Where its distance leads. */
uintptr_t hs_instruction_target(const uint8_t *code, struct hs_instruction instruction);

HS_INLINE bool hs_is_short_jump(struct hs_instruction instruction)
{
    return instruction.opcode == 0xeb || (instruction.opcode & ~15) == 0x70;
}

/* By a distance, always or on a condition. */
HS_INLINE bool hs_is_jump(struct hs_instruction instruction)
{
    return hs_is_short_jump(instruction) || instruction.opcode == 0xe9 ||
           (instruction.opcode & ~15) == (HS_TWO_BYTES | 0x80);
}

#endif
