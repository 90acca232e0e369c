/* The functions that other parts of the library register with one module. An entry stays for good.
 * Any thread may add to a roster or read it, once there is a ledger. */
#ifndef HS_LEDGER_ROSTER_H
#define HS_LEDGER_ROSTER_H

#include "profiler/ledger/names.h"

enum { HS_ROSTER_PLACES = 16 };

struct hs_roster {
    void *entries[HS_ROSTER_PLACES + 1]; /* ends with NULL */
};

/* Adds the entry unless it is there. With no room, leaves a note about `what`, such as "stack extenders". */
static inline void hs_roster_add(struct hs_roster *roster, void *entry, const char *what)
{
    for (unsigned i = 0; i < HS_ROSTER_PLACES; i++) {
        void *seen = NULL;
        if (HS_REPLACE(roster->entries[i], seen, entry) || seen == entry)
            return;
    }
    hs_ledger_note("The library has no room for more ", what, ", so a part of this process is unseen or unnamed.");
}

/* Loops over the entries in the order in which they were added. `entry` is a variable of their type. */
#define HS_FOR_EACH_IN(roster, entry) for (void **place_ = (roster).entries; ((entry) = HS_LOAD(*place_)); place_++)

#endif
