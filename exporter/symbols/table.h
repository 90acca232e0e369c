/* ELF symbol tables, by address. */
#ifndef HS_SYMBOLS_TABLE_H
#define HS_SYMBOLS_TABLE_H

#include "exporter/symbols/elf_file.h"
#include "exporter/symbols/ranges.h"

enum hs_symbol_kind { HS_SYMBOL_FUNCTION, HS_SYMBOL_VARIABLE, HS_SYMBOL_THREAD_LOCAL, HS_SYMBOL_KINDS };

/* Adds a range for each symbol of that kind that has a size. Its item is the name, which points into the file, and its
 * rank puts the public one of several aliases first. False if the table in .gnu_debugdata is damaged. */
bool hs_table_read(struct hs_elf_file *file, enum hs_symbol_kind kind, GArray *ranges);

#endif
