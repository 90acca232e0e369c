/* Starts the rounds of `--holders` (inquiry.h), each in a process of its own, so that no profile waits for a scan.
 * One runs at a time, and those that only judge take at most a twentieth of a core. */
#ifndef HS_COLLECTOR_INQUIRER_H
#define HS_COLLECTOR_INQUIRER_H

#include "exporter/collector/inquiry.h"
#include "exporter/store/output.h"

/* It starts as all 0. Times are those of hs_now. */
struct hs_inquirer {
    bool has_news; /* set by the owner: a process that may be scanned has a new profile */
    GPid child;    /* 0 while no round runs */
    int64_t not_before;
};

bool hs_inquirer_is_busy(struct hs_inquirer *inquirer, struct hs_output *output);
/* Whether to start a round now. Call it again by the time of hs_inquirer_next_look. */
bool hs_inquirer_is_due(struct hs_inquirer *inquirer, struct hs_output *output);
int64_t hs_inquirer_next_look(const struct hs_inquirer *inquirer);

/* `candidates` has struct hs_candidate. */
void hs_inquirer_start(struct hs_inquirer *inquirer, struct hs_output *output, const GArray *candidates);
/* A single round, which it waits for. */
void hs_inquire_now(const char *out, const GArray *candidates);

#endif
