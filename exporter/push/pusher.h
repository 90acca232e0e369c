/* Pushes a collector's profiles to one server on a thread of its own, from a bounded queue, and retries with back-off.
 * An outage costs two messages: one when it begins and one when it is over.
 * Threads: any; no call but hs_pusher_free waits. */
#ifndef HS_PUSH_PUSHER_H
#define HS_PUSH_PUSHER_H

#include <stdint.h>

#include "exporter/push/settings.h"

enum hs_parcel_kind {
    HS_PARCEL_PERIODIC,
    HS_PARCEL_FINAL,
    HS_PARCEL_ALREADY_SENT, /* by an earlier collector: only its allocations are noted */
};

struct hs_push_health {
    uint64_t accepted, failed_attempts, dropped, queued;
};

struct hs_pusher *hs_pusher_start(const struct hs_net_settings *settings, enum hs_server_kind kind, GError **error);
/* `folder` stands for the process, and `file` holds a profile's bytes. */
void hs_pusher_add(struct hs_pusher *pusher, const char *folder, GBytes *file, enum hs_parcel_kind kind);
struct hs_push_health hs_pusher_health(struct hs_pusher *pusher);

/* Starts the last ten seconds, so that several pushers can spend them side by side. */
void hs_pusher_finish(struct hs_pusher *pusher);
/* Call after hs_pusher_finish. Waits until the queue is empty or that time is up. */
void hs_pusher_free(struct hs_pusher *pusher);

#endif
