#include "exporter/launch/supervision.h"

#include <poll.h>
#include <sys/random.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/proc/confined.h"

#define SECOND ((int64_t)HS_SECOND)
/* For the last profiles in all, for any sign of life from the collector meanwhile, and then for their push. */
#define FINISH_PATIENCE (120 * SECOND)
#define SILENCE_PATIENCE (20 * SECOND)
#define PUSH_PATIENCE (15 * SECOND)
/* After a signal that asks us to end. It may be one that a service manager sent to COMMAND and to us at once. */
#define LAST_PATIENCE (2 * SECOND)

enum { FINISH_TRIES = 10 };

uint64_t hs_draw_family(void)
{
    uint64_t family = 0;
    if (getrandom(&family, sizeof family, GRND_NONBLOCK) < 0)
        family = (uint64_t)g_random_int() << 32 | g_random_int();
    return family | 1;
}

/* Returns within a second. Gives false if the deadline has passed. */
static bool wait_for_event(const struct hs_link *link, const struct hs_child *child, int64_t deadline)
{
    struct pollfd waits[] = {{.fd = child->signals, .events = POLLIN}, {.fd = link->socket, .events = POLLIN}};
    int64_t left = deadline - hs_now();
    poll(waits, G_N_ELEMENTS(waits), (int)(CLAMP(left, 0, SECOND) / 1000000 + 1));
    return left > 0;
}

void hs_supervise(struct hs_link *link, const struct hs_child *child, int64_t deadline)
{
    bool restarts = link->socket < 0 && link->starts_collector;
    wait_for_event(link, child, restarts ? MIN(link->retry_at, deadline) : deadline);
    if (link->socket >= 0)
        hs_link_attend(link);
    else if (restarts && hs_now() >= link->retry_at)
        hs_link_open(link);
}

/* False if we ran out of patience, or the user did. */
static bool await_hang_up(struct hs_link *link, const struct hs_child *child, int64_t *deadline)
{
    while (link->socket >= 0) {
        if (!wait_for_event(link, child, MIN(*deadline, link->heard_at + SILENCE_PATIENCE)))
            return false;
        enum hs_plea plea = hs_child_take_plea(child);
        if (plea == HS_PLEA_CTRL_C)
            return false;
        if (plea == HS_PLEA_END)
            *deadline = MIN(*deadline, hs_now() + LAST_PATIENCE);
        hs_link_attend(link);
        if (link->finished)
            *deadline = MIN(*deadline, hs_now() + PUSH_PATIENCE);
    }
    return true;
}

void hs_await_last_profiles(struct hs_link *link, const struct hs_child *child)
{
    int64_t deadline = hs_now() + FINISH_PATIENCE;
    hs_child_take_plea(child); /* those were meant for COMMAND */
    link->needed_room = 0;     /* and its memory is free */
    for (int try = 0; try < FINISH_TRIES && !link->finished; try++) {
        if (link->socket < 0 && link->starts_collector)
            hs_link_open(link);
        else if (link->socket < 0 && link->folder)
            hs_link_join(link); /* a sidecar may have come, or been restarted, since we started */
        if (link->socket < 0)
            break;
        /* As PID 1 ends, the kernel kills the rest of the tree, and with it any collector that we started. */
        hs_link_finish(link, child->pid, child->status, getpid() == 1 && link->starts_collector);
        if (!await_hang_up(link, child, &deadline))
            break;
    }
}

struct summary {
    const struct hs_ending *ending;
    const struct hs_link *link;
};

static GBytes *print_summary(void *context, GError **error G_GNUC_UNUSED)
{
    const struct summary *summary = context;
    hs_print_summary(summary->ending, summary->link);
    return g_bytes_new(NULL, 0);
}

/* A history can be large, and COMMAND's descendants or neighbours may live on in our cgroup. */
void hs_summarise(const struct hs_ending *ending, const struct hs_link *link)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) done = hs_call_confined(print_summary, &(struct summary){ending, link}, &error);
    if (!done)
        hs_say("the summary is not complete: %s; `heapsip leaks %s` gives the verdict", error->message, link->out);
}
