/* The pages that people read: the front page, the reports and a process's download. They are of the whole output
 * folder, so they outlast a process, and each history ends with this moment. Each call replies.
 * Threads: one at a time. */
#ifndef HS_SERVE_PAGES_H
#define HS_SERVE_PAGES_H

#include "exporter/http/server.h"
#include "exporter/serve/census.h"

/* Kept for a while if it was slow to make. All zero at first. */
struct hs_front_page {
    GBytes *page;
    gint64 good_until;
    uint64_t living; /* a hash of the processes that it shows as running */
};
void hs_front_page_clear(struct hs_front_page *kept);

/* The process that `?process=` or `?pid=` asks for. */
struct hs_pick {
    const char *given; /* NULL if none */
    bool is_id;
    uint64_t number;
};
/* False, with a reply, if it is no number. */
bool hs_pick_read(struct hs_exchange *exchange, struct hs_pick *pick);

static inline bool hs_pick_takes(const struct hs_pick *pick, uint64_t id, int pid)
{
    return !pick->given || pick->number == (pick->is_id ? id : (uint64_t)pid);
}

/* `root` is the relative path from the page to `/`. */
void hs_serve_front(struct hs_front_page *kept, struct hs_census *census, struct hs_exchange *exchange,
                    const char *root);
void hs_serve_report(struct hs_census *census, struct hs_exchange *exchange);
void hs_serve_download(struct hs_census *census, struct hs_exchange *exchange);

/* Replies with a profile, which a browser saves as NAME.PID.pb.gz, or as `other`.pb.gz if it is of several. */
void hs_reply_profile(struct hs_exchange *exchange, const struct hs_profile *profile, GBytes *bytes, const char *other);

#endif
