/* The text heap dumps of gperftools and jemalloc. */
#ifndef HS_FORMATS_HEAP_DUMP_H
#define HS_FORMATS_HEAP_DUMP_H

#include "exporter/base/error.h"
#include "exporter/symbols/symbols.h"

bool hs_is_heap_dump(const char *text);

/* Cuts up `text`. Values are unsampled, and the allocator's own frames left out. The types are Go's four, or `objects`
 * and `space` if the dump has no totals of allocation. With `symbols` NULL no file is opened. An error begins with
 * `name`. */
struct hs_profile *hs_heap_dump_read(char *text, const char *name, struct hs_symbols *symbols, GError **error);

#endif
