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

bool hs_code_refers_to(const uint8_t *code, int64_t distance)
{
    /* An operation, a byte that names %rip, and an offset from the instruction's end, where a constant may lie. */
    int64_t constant_bytes = code[0] == 0x83 ? 1 : code[0] == 0xc7 || code[0] == 0x81 ? 4 : 0;
    return (code[1] & 0xc7) == 5 && 6 + constant_bytes + number_at(code + 2) == distance;
}
