/* One round of `--holders`: judges the service, and scans a process whose leak is new or has doubled. The result goes
 * into that process's folder. It takes over the process, which must have one thread. */
#ifndef HS_COLLECTOR_INQUIRY_H
#define HS_COLLECTOR_INQUIRY_H

#include <stdint.h>

#include "exporter/base/error.h"

/* A living process that may be scanned. */
struct hs_candidate {
    int pid;
    unsigned longest_pause; /* milliseconds */
    uint64_t id;            /* of its ledger */
};

/* As a word of a command line. Free with g_free. */
char *hs_candidate_word(struct hs_candidate candidate);

/* These are the exit statuses of a round's process too. */
enum hs_inquiry_outcome { HS_INQUIRY_JUDGED, HS_INQUIRY_FAILED = HS_ERROR_FAILED, HS_INQUIRY_SCANNED = 3 };

/* `words` ends with NULL. A scan that is skipped is no failure: its reason is stored. */
enum hs_inquiry_outcome hs_inquire(const char *out, char *const *words, GError **error);

#endif
