/* Between an ELF file's own addresses and the mappings of a process. A bias is an address in memory less that in the
 * file. */
#ifndef HS_SYMBOLS_SEGMENTS_H
#define HS_SYMBOLS_SEGMENTS_H

#include "exporter/symbols/elf_file.h"

struct hs_code_span {
    uint64_t address, size, file_offset;
};

/* The pages from the first code segment to the end of the last, as this machine maps them. */
struct hs_code_span hs_elf_file_code_span(const struct hs_elf_file *file);

/* The bias if `size` bytes from `file_offset` lie at `start`. False unless a code segment has that place and size. */
bool hs_elf_file_match_segment(const struct hs_elf_file *file, uint64_t start, uint64_t size, uint64_t file_offset,
                               uint64_t *bias);
/* The same for a mapping that is known to be of this build: one of its code, or one of the whole module. */
uint64_t hs_elf_file_bias(const struct hs_elf_file *file, uint64_t start, uint64_t size, uint64_t file_offset);

#endif
