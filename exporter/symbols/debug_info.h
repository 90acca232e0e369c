/* Source lines and inlined calls, from DWARF. A unit is indexed when an address first falls into it. */
#ifndef HS_SYMBOLS_DEBUG_INFO_H
#define HS_SYMBOLS_DEBUG_INFO_H

#include <glib.h>

#include "exporter/symbols/elf_file.h"

/* Any string may be NULL, and any number 0. */
struct hs_source_frame {
    const char *name;
    const char *system_name; /* where there is one, `name` is left to the demangler */
    const char *file;
    int line, start_line;
};

struct hs_debug_info;

/* NULL if the file has no usable DWARF. The files must outlive the result; `supplement` may be NULL. */
struct hs_debug_info *hs_debug_info_new(struct hs_elf_file *file, struct hs_elf_file *supplement);
void hs_debug_info_free(struct hs_debug_info *info);

/* Appends the frames at an address of the file, innermost first. Their strings are kept in `strings`. */
void hs_debug_info_find(struct hs_debug_info *info, uint64_t address, GStringChunk *strings, GArray *frames);

#endif
