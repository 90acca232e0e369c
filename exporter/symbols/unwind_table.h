/* Where functions begin and end, from .eh_frame, which stripping leaves in place. */
#ifndef HS_SYMBOLS_UNWIND_TABLE_H
#define HS_SYMBOLS_UNWIND_TABLE_H

#include "exporter/symbols/elf_file.h"

struct hs_function_extent {
    uint64_t start, size;
    uint32_t rules_hash; /* of the call frame instructions, which do not depend on where the function lies */
};

/* False if no FDE covers the address, or the tables are not in the encoding that all common linkers write. */
bool hs_unwind_table_find(const struct hs_elf_file *file, uint64_t address, struct hs_function_extent *extent);

#endif
