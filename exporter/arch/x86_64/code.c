#include <string.h>

#include "exporter/arch/cpu.h"

enum { DIRECT_CALL = 0xe8, DIRECT_CALL_SIZE = 5, INDIRECT_GROUP = 0xff, INDIRECT_CALL = 2 };

bool hs_code_ends_in_call(const uint8_t code[HS_LONGEST_CALL])
{
    /* An indirect call's second byte names the operation in bits 3 to 5; up to five bytes of operand follow. */
    for (int i = 0; i + 1 < HS_LONGEST_CALL; i++)
        if (code[i] == INDIRECT_GROUP && (code[i + 1] >> 3 & 7) == INDIRECT_CALL)
            return true;
    return code[HS_LONGEST_CALL - DIRECT_CALL_SIZE] == DIRECT_CALL;
}

static int32_t number_at(const uint8_t *code)
{
    int32_t number;
    memcpy(&number, code, sizeof number);
    return number;
}

bool hs_code_calls_with_constant(const uint8_t *code, uint32_t *argument, int64_t *callee)
{
    enum { MOST_BETWEEN = 16 };
    size_t length;
    /* `mov $N,%edi`; or, unoptimised, `add $N,%rdi` to a zero. */
    if (code[0] == 0xbf || memcmp(code, "\x48\x81\xc7", 3) == 0) {
        length = code[0] == 0xbf ? 5 : 7;
        *argument = (uint32_t)number_at(code + length - 4);
    } else if (memcmp(code, "\x48\x83\xc7", 3) == 0) {
        length = 4;
        *argument = code[3];
    } else {
        return false;
    }
    const uint8_t *call = memchr(code + length, DIRECT_CALL, MOST_BETWEEN);
    if (call)
        *callee = call + DIRECT_CALL_SIZE - code + number_at(call + 1);
    return call;
}

bool hs_code_stores_constant(const uint8_t *code, uint32_t *value)
{
    /* %r12 needs a byte more to be named, and %rbp and %r13 an offset of zero. */
    bool is_short = code[1] < 8 && code[1] != 4 && code[1] != 5;
    if (code[0] != 0xc7 || !(is_short || (code[1] == 4 && code[2] == 0x24) || (code[1] == 0x45 && code[2] == 0)))
        return false;
    *value = (uint32_t)number_at(code + (is_short ? 2 : 3));
    return true;
}

static unsigned constant_bytes(uint8_t operation)
{
    if (operation == 0x80 || operation == 0x83 || operation == 0xc6 || operation == 0xf6)
        return 1;
    return operation == 0x81 || operation == 0xc7 ? 4 : 0;
}

bool hs_code_uses_data(const uint8_t *code, uint64_t address, struct hs_data_use *use)
{
    enum { WIDE = 0x48, LOAD = 0x8b, LOAD_ADDRESS = 0x8d, RDI_FROM_RIP = 0x3d, SET_EAX = 0xb8, SET_EDI = 0xbf };
    /* A prefix, an operation, a byte that names %rip, and an offset from the end, where a constant may lie. */
    if ((code[2] & 0xc7) == 5)
        *use = (struct hs_data_use){
            address, address + 7 + constant_bytes(code[1]) + (uint64_t)number_at(code + 3), code[1] == LOAD_ADDRESS,
            code[0] == WIDE && (code[1] == LOAD || code[1] == LOAD_ADDRESS) && code[2] == RDI_FROM_RIP};
    /* Code that is not position-independent has addresses as constants: alone, or an array's beside its index. */
    else if (code[1] >= SET_EAX && code[1] <= SET_EDI)
        *use = (struct hs_data_use){address, (uint32_t)number_at(code + 2), true, code[1] == SET_EDI};
    else if (code[2] >> 6 == 2 || ((code[2] & 0xc7) == 4 && (code[3] & 7) == 5))
        *use = (struct hs_data_use){address, (uint32_t)number_at(code + ((code[2] & 7) == 4 ? 4 : 3)), true, false};
    else
        return false;
    return true;
}

bool hs_code_branches(const uint8_t *code, uint64_t address, uint64_t *target, bool *is_indirect)
{
    enum { DIRECT_JUMP = 0xe9, CALL_BY_RIP = 0x15, JUMP_BY_RIP = 0x25 };
    *is_indirect = code[0] == INDIRECT_GROUP && (code[1] == CALL_BY_RIP || code[1] == JUMP_BY_RIP);
    *target = address + DIRECT_CALL_SIZE + *is_indirect + (uint64_t)number_at(code + 1 + *is_indirect);
    return *is_indirect || code[0] == DIRECT_CALL || code[0] == DIRECT_JUMP;
}
