/* The memory map at the end of a heap dump, which turns its addresses into locations. */
#ifndef HS_FORMATS_DUMP_MAPS_H
#define HS_FORMATS_DUMP_MAPS_H

#include "exporter/formats/lines.h"
#include "exporter/symbols/symbols.h"

/* Reads the rest of `lines`, and adds to a profile that has no locations one for each return address, in order. With
 * `symbols` NULL no file is opened. */
void hs_dump_maps_add_locations(struct hs_lines *lines, const uint64_t *return_addresses, size_t count,
                                struct hs_symbols *symbols, struct hs_profile *profile);

#endif
