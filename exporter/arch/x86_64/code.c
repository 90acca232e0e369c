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
