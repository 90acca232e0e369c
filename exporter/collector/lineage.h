/* Remembers which processes are profiled, or were until a moment ago, to tell the first of a tree from descendants. */
#ifndef HS_COLLECTOR_LINEAGE_H
#define HS_COLLECTOR_LINEAGE_H

#include "exporter/ledger/process.h"

struct hs_lineage;

struct hs_lineage *hs_lineage_new(void);
void hs_lineage_free(struct hs_lineage *lineage);

void hs_lineage_add(struct hs_lineage *lineage, const struct hs_process *process);
/* Its latest fork children, which may have had no ledger. */
void hs_lineage_add_children(struct hs_lineage *lineage, const struct hs_ledger_header *parent);
void hs_lineage_remove(struct hs_lineage *lineage, const struct hs_process *process);

/* Whether a profiled process forked or started it. Ask once all that were found together have been added. */
bool hs_lineage_is_descendant(const struct hs_lineage *lineage, const struct hs_process *process);
/* Whether a later image has been added that this one became by exec. */
bool hs_lineage_is_replaced(const struct hs_lineage *lineage, const struct hs_process *process);

#endif
