/* Clears away what killed processes left in a ledger folder. */
#ifndef HS_LEDGER_SWEEP_H
#define HS_LEDGER_SWEEP_H

#include "exporter/ledger/folder.h"

/* Removes the locks of dead collectors and half-made ledgers; and, from the folders on tmpfs that the user did not
 * name, dead ledgers that no collector has come for in a week. A guest's are left to root. */
void hs_sweep(const struct hs_ledger_folder *folder);

#endif
