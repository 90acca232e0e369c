/* Source lines and inlined calls, from DWARF. A unit is indexed when an address first falls into it. */
#ifndef HS_SYMBOLS_DEBUG_INFO_H
#define HS_SYMBOLS_DEBUG_INFO_H

#include <glib.h>

#include "exporter/symbols/code.h"
#include "exporter/symbols/elf_file.h"

struct hs_debug_info;

/* An estimate of the memory that it takes to read all of the file's DWARF. */
uint64_t hs_debug_info_cost(struct hs_elf_file *file);
/* NULL, and a `problem` for hs_module_problem (g_free), if the DWARF is unusable. The files must outlive the result;
 * `supplement` may be NULL. */
struct hs_debug_info *hs_debug_info_new(struct hs_elf_file *file, struct hs_elf_file *supplement, char **problem);
void hs_debug_info_free(struct hs_debug_info *info);

/* Appends the frames at an address of the file, innermost first. Their strings are kept in `strings`. Where a frame has
 * a system name, its `name` is left to the demangler. Gives a problem (g_free) if they may be incomplete, or NULL. */
char *hs_debug_info_find(struct hs_debug_info *info, uint64_t address, GStringChunk *strings, GArray *frames);
/* Appends the top entry (Dwarf_Die) of each unit, split ones and the supplement's included. */
void hs_debug_info_list_units(struct hs_debug_info *info, GArray *units);

#endif
