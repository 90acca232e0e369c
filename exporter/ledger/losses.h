/* What a ledger says of its own precision, and of what its host could not record. */
#ifndef HS_LEDGER_LOSSES_H
#define HS_LEDGER_LOSSES_H

#include "exporter/ledger/rows.h"

/* Adds the facts about intervals and losses, and a note for each loss. */
void hs_losses_add_facts(struct hs_profile *profile, const struct hs_ledger_copy *copy, enum hs_view view);

#endif
