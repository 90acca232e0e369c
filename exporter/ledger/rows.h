/* Turns the copy of a ledger into the rows of a profile; docs/formats.md describes them. */
#ifndef HS_LEDGER_ROWS_H
#define HS_LEDGER_ROWS_H

#include "exporter/ledger/floors.h"
#include "exporter/ledger/namer.h"
#include "exporter/profile/reason.h"

struct hs_view_totals {
    uint64_t live_bytes;
    bool used; /* something was allocated there, at some time */
};

struct hs_view_totals hs_view_totals(const struct hs_ledger_copy *copy, enum hs_view view);

/* The view's live samples come first, in the copy's order. `addresses`, unless NULL, gets the uint64_t of each. */
struct hs_profile *hs_rows_build(const struct hs_ledger_copy *copy, struct hs_namer *namer, struct hs_floors *floors,
                                 enum hs_view view, bool with_failure, GArray *addresses);

#endif
