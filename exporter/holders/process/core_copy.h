/* Takes the snapshot of a dead process from its core file. */
#ifndef HS_HOLDERS_PROCESS_CORE_COPY_H
#define HS_HOLDERS_PROCESS_CORE_COPY_H

#include "exporter/holders/process/allowance.h"
#include "exporter/holders/process/snapshot.h"
#include "exporter/proc/core.h"

/* Pages of zeros are left out, as gcore writes all that was ever reserved. */
struct hs_snapshot *hs_snapshot_of_core(const struct hs_core *core, const struct hs_allowance *allowance,
                                        GError **error);

#endif
