/* `attach` for a process that was started under heapsip. Its ledger has all that a new one would, and its past too, so
 * we only read that: the process and its own collector go on as before. */
#ifndef HS_LAUNCH_ATTACH_WATCH_H
#define HS_LAUNCH_ATTACH_WATCH_H

#include "exporter/launch/attach/attach.h"
#include "exporter/launch/child.h"
#include "exporter/ledger/process.h"

/* `mapped` is as from hs_process_mapped_by, and `signals` is prepared. */
bool hs_watch_preloaded(const struct hs_attach_options *options, const struct hs_process *mapped,
                        const struct hs_child *signals, GError **error);

#endif
