/* After attaching, the frees of earlier blocks are unseen, so a cache that replaces its entries grows in the profiles
 * just as a leak does. Only the size of the process tells them apart. */
#ifndef HS_ANALYSIS_VERDICT_PAST_H
#define HS_ANALYSIS_VERDICT_PAST_H

#include "exporter/analysis/verdict/trial.h"

/* Of the growing sites of each process that was attached to, clears those that its own growth has no room for, and sets
 * their `past`. The suspects must all be sites. */
void hs_weigh_against_past(struct hs_trial *trial);

#endif
