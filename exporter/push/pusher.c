#include "exporter/push/pusher.h"

#include <math.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/base/thread.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/reshape.h"
#include "exporter/ledger/appetite.h"
#include "exporter/push/feed.h"

enum {
    MOST_PARCELS = 1024,
    MOST_QUEUED_BYTES = 32 << 20,
    FEW_ATTEMPTS = 5,
    MOST_ATTEMPTS = 100, /* with back-off, most of the hour in which Pyroscope takes a profile */
    FAILURES_WHILE_FINISHING = 4,
    FINISH_SECONDS = 10,
    QUIET_SECONDS = 600, /* between complaints, if the server comes and goes */
};

struct parcel {
    char *folder;
    GBytes *file;
    enum hs_parcel_kind kind;
    unsigned attempts;
};

struct hs_pusher {
    struct hs_feed *feed;
    GThread *thread;
    gint cancelled;
    bool complained;
    gint64 quiet_until;

    GMutex mutex; /* guards the rest */
    GCond changed;
    GQueue queue;
    size_t queued_bytes;
    GPtrArray *ended; /* folders whose final profile was dropped, for the feed to forget */
    struct hs_push_health health;
    gint64 next_attempt;
    gint64 finish_began; /* 0 before that */
    unsigned failures_while_finishing;
    bool finished;
};

static void discard(struct hs_pusher *pusher, struct parcel *parcel)
{
    pusher->queued_bytes -= g_bytes_get_size(parcel->file);
    if (parcel->kind == HS_PARCEL_FINAL)
        g_ptr_array_add(pusher->ended, g_steal_pointer(&parcel->folder));
    g_free(parcel->folder);
    g_bytes_unref(parcel->file);
    g_free(parcel);
}

static void drop(struct hs_pusher *pusher, struct parcel *parcel)
{
    pusher->health.dropped++;
    discard(pusher, parcel);
}

/* Whether a parcel from `later` on carries this one's allocations too. */
static bool is_superseded(const struct parcel *parcel, const GList *later)
{
    for (; later && parcel->kind == HS_PARCEL_PERIODIC; later = later->next)
        if (strcmp(((struct parcel *)later->data)->folder, parcel->folder) == 0)
            return true;
    return false;
}

/* The oldest parcel that loses no allocation and was never tried, or else the oldest. Takes one pass. */
static GList *cheapest_to_drop(const struct hs_pusher *pusher)
{
    g_autoptr(GHashTable) later = g_hash_table_new(g_str_hash, g_str_equal);
    GList *choice = pusher->queue.head;
    for (GList *link = pusher->queue.tail; link; link = link->prev) {
        const struct parcel *parcel = link->data;
        if (!g_hash_table_add(later, parcel->folder) && parcel->kind == HS_PARCEL_PERIODIC && !parcel->attempts)
            choice = link;
    }
    return choice;
}

void hs_pusher_add(struct hs_pusher *pusher, const char *folder, GBytes *file, enum hs_parcel_kind kind)
{
    HS_LOCK_FOR_SCOPE(&pusher->mutex);
    struct parcel parcel = {g_strdup(folder), g_bytes_ref(file), kind, 0};
    g_queue_push_tail(&pusher->queue, g_memdup2(&parcel, sizeof parcel));
    pusher->queued_bytes += g_bytes_get_size(file);
    while (pusher->queue.length > MOST_PARCELS ||
           (pusher->queued_bytes > MOST_QUEUED_BYTES && pusher->queue.length > 1)) {
        GList *link = cheapest_to_drop(pusher);
        drop(pusher, link->data);
        g_queue_delete_link(&pusher->queue, link);
    }
    g_cond_broadcast(&pusher->changed);
}

struct hs_push_health hs_pusher_health(struct hs_pusher *pusher)
{
    HS_LOCK_FOR_SCOPE(&pusher->mutex);
    pusher->health.queued = pusher->queue.length;
    return pusher->health;
}

/* Waits for a parcel and its time. NULL once there will be none. */
static struct parcel *take_parcel(struct hs_pusher *pusher)
{
    HS_LOCK_FOR_SCOPE(&pusher->mutex);
    for (;;) {
        while (pusher->ended->len) {
            hs_feed_forget(pusher->feed, pusher->ended->pdata[0]);
            g_ptr_array_remove_index_fast(pusher->ended, 0);
        }
        if (g_atomic_int_get(&pusher->cancelled) || pusher->failures_while_finishing >= FAILURES_WHILE_FINISHING ||
            (pusher->finish_began && !pusher->queue.length)) {
            pusher->finished = true;
            g_cond_broadcast(&pusher->changed);
            return NULL;
        }
        if (!pusher->queue.length) {
            g_cond_wait(&pusher->changed, &pusher->mutex);
        } else if (g_get_monotonic_time() < pusher->next_attempt) {
            g_cond_wait_until(&pusher->changed, &pusher->mutex, pusher->next_attempt);
        } else {
            struct parcel *parcel = g_queue_pop_head(&pusher->queue);
            bool hurried = pusher->finish_began && g_get_monotonic_time() > pusher->finish_began + G_USEC_PER_SEC;
            if (!hurried || parcel->attempts || !is_superseded(parcel, pusher->queue.head))
                return parcel;
            drop(pusher, parcel);
        }
    }
}

static enum hs_push_outcome deliver(struct hs_feed *feed, const struct parcel *parcel, GError **error)
{
    if (!hs_file_check_room(parcel->file, error))
        return HS_PUSH_UNAVAILABLE;
    g_autoptr(hs_profile) profile =
        hs_pprof_read(g_bytes_get_data(parcel->file, NULL), g_bytes_get_size(parcel->file), parcel->folder, error);
    if (!profile)
        return HS_PUSH_REFUSED;
    if (!hs_has_heap_types(profile)) {
        g_set_error(error, HS_ERROR, HS_ERROR_FAILED, "%s: holds a file that is no heap profile", parcel->folder);
        return HS_PUSH_REFUSED;
    }
    if (parcel->kind != HS_PARCEL_ALREADY_SENT)
        return hs_feed_send(feed, parcel->folder, profile, error);
    hs_feed_assume_sent(feed, parcel->folder, profile);
    return HS_PUSH_ACCEPTED;
}

static void settle_failure(struct hs_pusher *pusher, struct parcel *parcel, enum hs_push_outcome outcome)
{
    double pause = hs_feed_pause_seconds(pusher->feed);
    if (pusher->finish_began)
        pause = fmin(pause, 0.5 * (1 << pusher->failures_while_finishing++));
    pusher->next_attempt = hs_seconds_from_now(pause);
    pusher->health.failed_attempts++;

    bool superseded = is_superseded(parcel, pusher->queue.head);
    unsigned limit = outcome == HS_PUSH_UNAVAILABLE && !superseded ? MOST_ATTEMPTS : FEW_ATTEMPTS;
    if (outcome == HS_PUSH_REFUSED || ++parcel->attempts >= limit)
        drop(pusher, parcel);
    else if (superseded)
        g_queue_push_head(&pusher->queue, parcel);
    else /* the only one of its process: let the others go first, in case the fault is its own */
        g_queue_push_tail(&pusher->queue, parcel);
}

static void settle(struct hs_pusher *pusher, struct parcel *parcel, enum hs_push_outcome outcome)
{
    HS_LOCK_FOR_SCOPE(&pusher->mutex);
    if (outcome != HS_PUSH_ACCEPTED) {
        settle_failure(pusher, parcel, outcome);
        return;
    }
    pusher->health.accepted += parcel->kind != HS_PARCEL_ALREADY_SENT;
    discard(pusher, parcel);
}

static void report(struct hs_pusher *pusher, const GError *error)
{
    if (!error && pusher->complained) {
        hs_say("%s takes profiles again", hs_feed_name(pusher->feed));
        pusher->complained = false;
    } else if (error && !pusher->complained && g_get_monotonic_time() >= pusher->quiet_until &&
               !g_atomic_int_get(&pusher->cancelled)) {
        hs_say("cannot push to %s; trying on, and files are written as usual", error->message);
        pusher->complained = true;
        pusher->quiet_until = hs_seconds_from_now(QUIET_SECONDS);
    }
}

static gpointer push_parcels(gpointer context)
{
    struct hs_pusher *pusher = context;
    for (struct parcel *parcel; (parcel = take_parcel(pusher));) {
        g_autoptr(GError) error = NULL;
        enum hs_push_outcome outcome = deliver(pusher->feed, parcel, &error);
        if (parcel->kind != HS_PARCEL_ALREADY_SENT)
            report(pusher, error);
        settle(pusher, parcel, outcome);
    }
    return NULL;
}

static void release(struct hs_pusher *pusher)
{
    while (pusher->queue.length)
        discard(pusher, g_queue_pop_head(&pusher->queue));
    g_ptr_array_unref(pusher->ended);
    hs_feed_free(pusher->feed);
    g_mutex_clear(&pusher->mutex);
    g_cond_clear(&pusher->changed);
    g_free(pusher);
}

struct hs_pusher *hs_pusher_start(const struct hs_net_settings *settings, enum hs_server_kind kind, GError **error)
{
    struct hs_pusher *pusher = g_new0(struct hs_pusher, 1);
    g_mutex_init(&pusher->mutex);
    g_cond_init(&pusher->changed);
    pusher->ended = g_ptr_array_new_with_free_func(g_free);
    pusher->feed = hs_feed_new(settings, kind, g_get_host_name(), &pusher->cancelled);
    pusher->thread = hs_thread_start("heapsip-push", push_parcels, pusher, error);
    if (!pusher->thread)
        g_clear_pointer(&pusher, release);
    return pusher;
}

void hs_pusher_finish(struct hs_pusher *pusher)
{
    HS_LOCK_FOR_SCOPE(&pusher->mutex);
    pusher->finish_began = g_get_monotonic_time();
    pusher->next_attempt = MIN(pusher->next_attempt, hs_seconds_from_now(1));
    g_cond_broadcast(&pusher->changed);
}

void hs_pusher_free(struct hs_pusher *pusher)
{
    g_mutex_lock(&pusher->mutex);
    gint64 deadline = pusher->finish_began + FINISH_SECONDS * G_TIME_SPAN_SECOND;
    while (!pusher->finished && g_cond_wait_until(&pusher->changed, &pusher->mutex, deadline))
        continue;
    g_atomic_int_set(&pusher->cancelled, true);
    g_cond_broadcast(&pusher->changed);
    g_mutex_unlock(&pusher->mutex);
    g_thread_join(pusher->thread);
    if (pusher->queue.length && !pusher->complained)
        hs_say("%s did not take the last %u profiles in time; they are on disk", hs_feed_name(pusher->feed),
               pusher->queue.length);
    release(pusher);
}
