/* Sends profiles to one Pyroscope or Parca server, one attempt at a time, and remembers what it accepted.
 * Threads: one at a time.
 * Errors:  name the server and the cause. */
#ifndef HS_PUSH_FEED_H
#define HS_PUSH_FEED_H

#include "exporter/profile/profile.h"
#include "exporter/push/settings.h"

enum hs_push_outcome {
    HS_PUSH_ACCEPTED,
    HS_PUSH_UNAVAILABLE, /* down, slow, 429 or 5xx: the same request can succeed later */
    HS_PUSH_DOUBTFUL,    /* the fault may be the profile's or the server's: worth a few more attempts */
    HS_PUSH_REFUSED,
};

/* `settings` must outlive the feed. `instance` names the machine in a label, and may be NULL. Once `*cancelled` is set,
 * an attempt ends within a second. */
struct hs_feed *hs_feed_new(const struct hs_net_settings *settings, enum hs_server_kind kind, const char *instance,
                            const gint *cancelled);
void hs_feed_free(struct hs_feed *feed);
typedef struct hs_feed hs_feed; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_feed, hs_feed_free)

/* "Pyroscope at http://..." */
const char *hs_feed_name(const struct hs_feed *feed);

/* `series` stands for the process. Send its profiles in order; one that is left out or fails loses no allocation,
 * because the next one carries them. Sending a profile again repeats the request exactly. */
enum hs_push_outcome hs_feed_send(struct hs_feed *feed, const char *series, const struct hs_profile *profile,
                                  GError **error);
/* Counts a profile as accepted without sending it. */
void hs_feed_assume_sent(struct hs_feed *feed, const char *series, const struct hs_profile *profile);
void hs_feed_forget(struct hs_feed *feed, const char *series);

/* The pause that is due after the last attempt. It doubles with each failure in a row, and honours Retry-After. */
double hs_feed_pause_seconds(const struct hs_feed *feed);

#endif
