/* Split DWARF: a skeleton unit keeps the lines, and names a .dwo file that has the functions and inlined calls. libdw
 * opens that file itself: beside the skeleton's file, or in the folder of the compilation. */
#ifndef HS_SYMBOLS_SPLIT_DWARF_H
#define HS_SYMBOLS_SPLIT_DWARF_H

#include <elfutils/libdw.h>
#include <stdbool.h>

bool hs_is_skeleton(Dwarf_CU *unit);
/* `path` is that of the skeleton's file. Gives NULL, or else the name of the .dwo that could not be read. */
const char *hs_find_split_unit(Dwarf_Die *skeleton, const char *path, Dwarf_Die *split);

#endif
