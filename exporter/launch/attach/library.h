/* Calls the library's entry inside a process, and loads the library there first if need be.
 * The process gets a copy, so it need not see our files. The caller is a tracer as tracee.h describes it. */
#ifndef HS_LAUNCH_ATTACH_LIBRARY_H
#define HS_LAUNCH_ATTACH_LIBRARY_H

#include "exporter/launch/attach/target.h"
#include "profiler/ledger/attach.h"

/* `variables` is NULL or a NULL-terminated list of NAME=VALUE. Fails unless there is a plan of our version. */
bool hs_call_library(struct hs_target *target, enum hs_attach_request request, char **variables,
                     struct hs_attach_plan *plan, GError **error);

#endif
