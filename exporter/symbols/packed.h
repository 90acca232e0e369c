/* The compressed parts of an ELF file. What is inflated lasts until the file is closed. */
#ifndef HS_SYMBOLS_PACKED_H
#define HS_SYMBOLS_PACKED_H

#include "exporter/symbols/elf_file.h"

/* Replaces each compressed DWARF section by its contents. libdw would silently do without one that it cannot inflate.
 * False at the first that is damaged or too large, or was compressed with neither zlib nor zstd. */
bool hs_inflate_dwarf(struct hs_elf_file *file);

/* The ELF file that .gnu_debugdata holds (MiniDebugInfo), whose symbol table completes the dynamic one. The caller ends
 * it with elf_end. NULL if the section is absent or damaged. */
Elf *hs_open_embedded_symbols(struct hs_elf_file *file);

#endif
