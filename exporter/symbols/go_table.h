/* Go's own table of functions, .gopclntab, which stripping leaves in place. It is read as Go 1.18 and later write it.
 */
#ifndef HS_SYMBOLS_GO_TABLE_H
#define HS_SYMBOLS_GO_TABLE_H

#include "exporter/symbols/elf_file.h"
#include "exporter/symbols/ranges.h"

/* Adds a range for each function, as hs_table_read does. A symbol table's name for the same function wins. */
void hs_go_table_read(const struct hs_elf_file *file, GArray *ranges);

#endif
