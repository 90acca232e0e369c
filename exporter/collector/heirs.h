/* Keeps a collector at work for the fork children that have outlived their parent and put off their own ledgers.
 * Each entry is the parent's ledger, which is finished and removed, and which those children still hold. */
#ifndef HS_COLLECTOR_HEIRS_H
#define HS_COLLECTOR_HEIRS_H

#include "exporter/ledger/copy.h"

struct hs_heirs;

/* Told at each look, with the ledger's header. Once `are_gone`, each child has ended, called exec or made a ledger. */
typedef void hs_heirs_listener(void *context, const struct hs_ledger_header *header, bool are_gone);

struct hs_heirs *hs_heirs_new(hs_heirs_listener *listener, void *context);
void hs_heirs_free(struct hs_heirs *heirs);

/* Does nothing unless that dead process's ledger has heirs. The descriptor stays the caller's. */
void hs_heirs_add(struct hs_heirs *heirs, int descriptor, uint64_t family);
/* Looks at those that are due, and lowers `next_look`. Gives the number of ledgers that have heirs. */
unsigned hs_heirs_look(struct hs_heirs *heirs, int64_t *next_look);
/* The same for one family, now. */
unsigned hs_heirs_count(struct hs_heirs *heirs, uint64_t family);

#endif
