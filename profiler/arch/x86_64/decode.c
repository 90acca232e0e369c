#include "profiler/arch/x86_64/decode.h"

#include <string.h>

enum { REX_R = 4, REX_B = 1 };

/* What follows each opcode: m a ModRM operand; b and z an immediate of 8 bits and of the operand's size; B and
 * Z both; v an immediate of up to 64 bits; t as m, with an immediate for `test`; p marks a prefix and ? the unknown. */
static const char shapes[] = "mmmmbz??mmmmbz?? mmmmbz??mmmmbz?? mmmmbzp?mmmmbzp? mmmmbzp?mmmmbzp? "
                             "pppppppppppppppp ................ ???mppppzZbB???? bbbbbbbbbbbbbbbb "
                             "BZ?Bmmmmmmmmmmm? ..........?.??.. ????....bz...... bbbbbbbbvvvvvvvv "
                             "BB?.??BZ?.??.??? mmmm????mmmmmmmm ????????zz?b???? p?pp..tt..??..mm "
                             "?????.?????.???? mmmmmmmmmmmmmmmm ????????mmmmmmmm ???????????????? "
                             "mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm BBBBmmm???????mm "
                             "zzzzzzzzzzzzzzzz mmmmmmmmmmmmmmmm ???mBm?????mBmmm mm?m??mmm?Bmmmmm "
                             "mmBmBBBm........ mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmm?";

static const uint8_t *read_operand(const uint8_t *code, uint8_t rex, struct hs_instruction *instruction)
{
    uint8_t mode = *code >> 6, base = *code & 7;
    instruction->field = (*code++ >> 3 & 7) | (rex & REX_R ? 8 : 0);
    if (mode == 3)
        instruction->operand = (int8_t)(base | (rex & REX_B ? 8 : 0));
    else if (base == HS_RSP)
        base = *code++ & 7;
    return code + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == HS_RBP) ? 4 : 0);
}

static char shape_of(unsigned opcode)
{
    return shapes[opcode + opcode / 16];
}

struct hs_instruction hs_instruction_at(const uint8_t *start)
{
    const uint8_t *code = start;
    uint8_t rex = 0;
    size_t wide = 4, immediate_bytes = 0;
    for (; shape_of(*code) == 'p' && code < start + 8; code++) {
        rex = (*code & 0xf0) == 0x40 ? *code : 0;
        wide = *code == 0x66 ? 2 : wide;
    }
    struct hs_instruction instruction = {.opcode = *code++, .operand = -1};
    if (instruction.opcode == 0x0f)
        instruction.opcode = HS_TWO_BYTES | *code++;
    instruction.in_opcode = (instruction.opcode & 7) | (rex & REX_B ? 8 : 0);
    char shape = shape_of(instruction.opcode);
    if (shape == '?' || shape == 'p')
        return instruction;
    if (strchr("mBZt", shape)) {
        instruction.distance = (*code & 0xc7) == HS_RBP ? (uint8_t)(code + 1 - start) : 0;
        code = read_operand(code, rex, &instruction);
    } else if (hs_is_jump(instruction) || instruction.opcode == 0xe8) {
        instruction.distance = (uint8_t)(code - start);
    }
    if (shape == 't' && instruction.field == 0)
        shape = instruction.opcode & 1 ? 'z' : 'b';
    if (shape == 'b' || shape == 'B') {
        immediate_bytes = 1;
        instruction.immediate = (int8_t)*code; // NOLINT(bugprone-signed-char-misuse): it is signed
    } else if (shape == 'z' || shape == 'Z' || shape == 'v') {
        immediate_bytes = rex & 8 ? (shape == 'v' ? 8 : 4) : wide;
        memcpy(&instruction.immediate, code, sizeof instruction.immediate);
    }
    instruction.length = (uint8_t)(code + immediate_bytes - start);
    return instruction;
}

uintptr_t hs_instruction_target(const uint8_t *code, struct hs_instruction instruction)
{
    int32_t distance = instruction.immediate;
    if (!hs_is_jump(instruction) && instruction.opcode != 0xe8)
        memcpy(&distance, code + instruction.distance, sizeof distance);
    return (uintptr_t)code + instruction.length + (uintptr_t)(intptr_t)distance;
}
