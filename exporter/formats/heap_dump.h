/* The text heap dumps of gperftools and jemalloc. */
#ifndef HS_FORMATS_HEAP_DUMP_H
#define HS_FORMATS_HEAP_DUMP_H

#include "exporter/formats/dump_rows.h"

/* Reads from the header to the end, and adds the locations, with the allocator's own frames. Values are unsampled. The
 * types are Go's four, or `objects` and `space` if the dump has no totals of allocation. With `symbols` NULL no file is
 * opened. */
bool hs_heap_dump_read(struct hs_dump *dump, struct hs_symbols *symbols, GError **error);

#endif
