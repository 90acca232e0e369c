/* Whether the collector can make or read a profile without getting a process killed for lack of memory. The error is
 * the same each time. */
#ifndef HS_LEDGER_APPETITE_H
#define HS_LEDGER_APPETITE_H

#include "exporter/base/error.h"

/* Call before hs_ledger_read. A ledger that cannot be read passes. */
bool hs_ledger_check_room(int descriptor, GError **error);
/* Call before reading back a file that the collector wrote. */
bool hs_file_check_room(GBytes *file, GError **error);

#endif
