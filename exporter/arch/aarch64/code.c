#include <string.h>

#include "exporter/arch/cpu.h"

bool hs_code_ends_in_call(const uint8_t code[HS_LONGEST_CALL])
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    /* BL, or BLR with or without authentication. */
    return instruction >> 26 == 0x25 || (instruction & 0xfeff0000) == 0xd63f0000;
}

bool hs_code_calls_with_constant(const uint8_t *code, uint32_t *argument, int64_t *callee)
{
    (void)code;
    *argument = 0;
    *callee = 0;
    return false;
}

bool hs_code_stores_constant(const uint8_t *code, uint32_t *value)
{
    (void)code;
    *value = 0;
    return false;
}

bool hs_code_uses_data(const uint8_t *code, uint64_t address, struct hs_data_use *use)
{
    (void)code;
    *use = (struct hs_data_use){.at = address};
    return false;
}

bool hs_code_branches(const uint8_t *code, uint64_t address, uint64_t *target, bool *is_indirect)
{
    (void)code;
    *target = address;
    *is_indirect = false;
    return false;
}
