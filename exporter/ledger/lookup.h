/* Has addresses looked up by a confined child (proc/confined.h), so that this process never reads a symbol table or
 * DWARF, and keeps only the answers. There is one such child for the whole process.
 * Threads: one at a time, and the same one that uses the modules. */
#ifndef HS_LEDGER_LOOKUP_H
#define HS_LEDGER_LOOKUP_H

#include "exporter/symbols/symbols.h"

/* Puts what can be found of `addresses`, an array of uint64_t, into the module's cache. Without room for DWARF the
 * answers come from the symbol table, and without room for that there are none. An answer is never replaced by a better
 * one, so that a site has one name all through a history. Gives NULL, or why some answers are not full; that text
 * lasts until the next call. With `gives_way`, a low priority is tried first, for the sake of a running host. */
const char *hs_lookup_addresses(struct hs_module *module, const GArray *addresses, bool gives_way);

/* Call after opening a module, which a child that is already running would not know. */
void hs_lookup_end_child(void);
/* Reaps a child that has ended for lack of questions. */
void hs_lookup_tidy(void);

#endif
