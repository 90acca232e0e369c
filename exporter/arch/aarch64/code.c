#include <string.h>

#include "exporter/arch/cpu.h"

bool hs_code_ends_in_call(const uint8_t code[HS_LONGEST_CALL])
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    /* BL, or BLR with or without authentication. */
    return instruction >> 26 == 0x25 || (instruction & 0xfeff0000) == 0xd63f0000;
}
