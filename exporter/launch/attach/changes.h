/* Writes the library's plan into the process's code, as profiler/ledger/attach.h prescribes. All threads stand still
 * for the part that they may be running. The caller is a tracer as tracee.h describes it. */
#ifndef HS_LAUNCH_ATTACH_CHANGES_H
#define HS_LAUNCH_ATTACH_CHANGES_H

#include "exporter/launch/attach/target.h"
#include "profiler/ledger/attach.h"

bool hs_carry_out_plan(const struct hs_target *target, const struct hs_attach_plan *plan, bool is_undoing,
                       GError **error);

#endif
