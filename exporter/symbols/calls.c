#include "exporter/symbols/calls.h"

enum { DIRECT_CALL = 0xe8, DIRECT_CALL_SIZE = 5, INDIRECT_GROUP = 0xff, INDIRECT_CALL = 2, LONGEST_CALL = 7 };

bool hs_follows_call(const struct hs_elf_file *file, uint64_t address)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(file->elf, &header) || header.e_machine != EM_X86_64)
        return true;
    const uint8_t *code = hs_elf_file_bytes_at(file, address - LONGEST_CALL, LONGEST_CALL);
    if (!code)
        return false;
    /* An indirect call's second byte names the operation in bits 3 to 5; up to five bytes of operand follow. */
    for (int i = 0; i + 1 < LONGEST_CALL; i++)
        if (code[i] == INDIRECT_GROUP && (code[i + 1] >> 3 & 7) == INDIRECT_CALL)
            return true;
    return code[LONGEST_CALL - DIRECT_CALL_SIZE] == DIRECT_CALL;
}
