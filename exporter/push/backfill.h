/* Pushes profiles that are already on disk. */
#ifndef HS_PUSH_BACKFILL_H
#define HS_PUSH_BACKFILL_H

#include <stdint.h>

#include "exporter/push/settings.h"

struct hs_backfill {
    int64_t most_age;  /* nanoseconds; older profiles are left out, and count as pushed */
    bool shift_to_now; /* moves all times by the same amount, so that the newest is now */

    /* Results, also after an error. */
    char *server; /* free with g_free */
    unsigned processes, accepted, too_old;
};

/* Sends the periodic and final profiles of a process folder, or of every process in a DIR, in order. Stops at the
 * first one that the server does not take in a few attempts. A damaged file is skipped with a line on stderr. */
bool hs_backfill(const struct hs_net_settings *settings, enum hs_server_kind kind, const char *folder,
                 struct hs_backfill *backfill, GError **error);

#endif
