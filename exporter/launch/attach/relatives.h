/* The other processes that an attach or a detach concerns. */
#ifndef HS_LAUNCH_ATTACH_RELATIVES_H
#define HS_LAUNCH_ATTACH_RELATIVES_H

#include "exporter/ledger/folder.h"
#include "exporter/ledger/process.h"

/* pid_t, each before its own children. Leaves out this command, and children that share their parent's memory. */
GArray *hs_descendants(pid_t pid);

/* The pid_t of the living processes of a family, by their ledgers in `folder` and among root's guests. */
GArray *hs_family_members(const struct hs_ledger_folder *folder, uint64_t family);

#endif
