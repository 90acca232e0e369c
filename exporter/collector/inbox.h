/* The folder in which the services of all users make their ledgers, and the private folders, one for each unit, to
 * which they are moved from there.
 * Trust: a ledger names its unit, as the last part of its output folder. That is believed only if the file's owner is
 *        our own user or one that the unit runs as. What is in a unit's folder has passed this check. */
#ifndef HS_COLLECTOR_INBOX_H
#define HS_COLLECTOR_INBOX_H

#include <stdint.h>

#include "exporter/base/error.h"

struct hs_inbox;

/* Both paths are absolute. A ledger is ours if its output folder is directly in `out`. `arrive` is called for each unit
 * that gets a ledger, and at once for those that have some from an earlier run. */
struct hs_inbox *hs_inbox_open(const char *path, const char *out, void (*arrive)(void *context, const char *unit),
                               void *context, GError **error);
void hs_inbox_free(struct hs_inbox *inbox);

/* Call hs_inbox_update when this is readable, and by hs_inbox_next_scan at the latest. */
int hs_inbox_descriptor(const struct hs_inbox *inbox);
int64_t hs_inbox_next_scan(const struct hs_inbox *inbox);
/* Fails if the private folders were deleted. */
bool hs_inbox_update(struct hs_inbox *inbox, GError **error);

/* The path of a unit's ledger folder. Free with g_free. */
char *hs_inbox_unit_folder(const struct hs_inbox *inbox, const char *unit);
/* Removes that folder, unless ledgers are left in it. */
bool hs_inbox_retire(struct hs_inbox *inbox, const char *unit);

#endif
