/* What the symboliser knows of machine code. */
#ifndef HS_SYMBOLS_CALLS_H
#define HS_SYMBOLS_CALLS_H

#include "exporter/symbols/elf_file.h"

/* Whether a call instruction ends at this address of the file. Always true for a processor that is not known here. */
bool hs_follows_call(const struct hs_elf_file *file, uint64_t address);

#endif
