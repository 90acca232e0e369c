/* Whether a ledger can be turned into a profile without getting a process killed for lack of memory. */
#ifndef HS_LEDGER_APPETITE_H
#define HS_LEDGER_APPETITE_H

#include "exporter/base/error.h"

/* Call before hs_ledger_read. The message is the same each time. A ledger that cannot be read passes. */
bool hs_ledger_check_room(int descriptor, GError **error);

#endif
