#include "exporter/symbols/calls.h"

#include "exporter/arch/cpu.h"

bool hs_follows_call(const struct hs_elf_file *file, uint64_t address)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(file->elf, &header) || header.e_machine != HS_ELF_MACHINE)
        return true;
    const uint8_t *code = hs_elf_file_bytes_at(file, address - HS_LONGEST_CALL, HS_LONGEST_CALL);
    return code && hs_code_ends_in_call(code);
}
