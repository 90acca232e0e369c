/* Makes this process's ledger in its folder, from nothing or from the parent's, and sees that a collector serves it. */
#ifndef HS_PROCESS_OWN_LEDGER_H
#define HS_PROCESS_OWN_LEDGER_H

#include <stdbool.h>
#include <stdint.h>

/* Notes what must be known from the process's beginning, however much later it makes its ledger. Gives its id. */
int32_t hs_own_ledger_note_birth(void);

/* Gives 0, or a negative errno. */
long hs_own_ledger_make_first(void);
/* Replaces the parent's ledger, which is still hs_ledger, by a copy. On failure the parent's stays. */
bool hs_own_ledger_inherit(void);

/* Starts a collector if there is none. Where none is to be had, it removes old ledgers instead. */
void hs_own_ledger_find_collector(void);
/* Starts another if the first has gone. */
void hs_own_ledger_replace_collector(void);
void hs_own_ledger_wake_collector(void);

#endif
