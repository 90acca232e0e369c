#include "exporter/http/worker.h"

#include "exporter/base/thread.h"

struct entry {
    void *job;
    gint64 due;
};

struct hs_worker {
    hs_job_runner *run;
    void *context;
    GThread *thread;
    GMutex mutex; /* guards the rest */
    GCond changed;
    GArray *entries; /* the earliest first */
    bool stopping;
};

static void *take_job(struct hs_worker *worker, gint64 rest_until)
{
    HS_LOCK_FOR_SCOPE(&worker->mutex);
    while (!worker->stopping) {
        if (!worker->entries->len) {
            g_cond_wait(&worker->changed, &worker->mutex);
            continue;
        }
        struct entry first = g_array_index(worker->entries, struct entry, 0);
        if (g_get_monotonic_time() >= MAX(first.due, rest_until)) {
            g_array_remove_index(worker->entries, 0);
            return first.job;
        }
        g_cond_wait_until(&worker->changed, &worker->mutex, MAX(first.due, rest_until));
    }
    return NULL;
}

static gpointer run_jobs(gpointer context)
{
    struct hs_worker *worker = context;
    gint64 rest_until = 0;
    for (void *job; (job = take_job(worker, rest_until));) {
        gint64 began = g_get_monotonic_time();
        worker->run(job, worker->context);
        gint64 ended = g_get_monotonic_time();
        rest_until = ended + MIN(ended - began, G_TIME_SPAN_SECOND);
    }
    return NULL;
}

struct hs_worker *hs_worker_start(hs_job_runner *run, void *context, GError **error)
{
    struct hs_worker *worker = g_new(struct hs_worker, 1);
    *worker =
        (struct hs_worker){.run = run, .context = context, .entries = g_array_new(false, false, sizeof(struct entry))};
    g_mutex_init(&worker->mutex);
    g_cond_init(&worker->changed);
    worker->thread = hs_thread_start("heapsip-answer", run_jobs, worker, error);
    if (!worker->thread)
        g_clear_pointer(&worker, hs_worker_stop);
    return worker;
}

void hs_worker_add(struct hs_worker *worker, void *job, double after_seconds)
{
    HS_LOCK_FOR_SCOPE(&worker->mutex);
    struct entry entry = {job, hs_seconds_from_now(after_seconds)};
    guint place = worker->entries->len;
    while (place > 0 && g_array_index(worker->entries, struct entry, place - 1).due > entry.due)
        place--;
    g_array_insert_val(worker->entries, place, entry);
    g_cond_signal(&worker->changed);
}

bool hs_worker_cancel(struct hs_worker *worker, void *job)
{
    HS_LOCK_FOR_SCOPE(&worker->mutex);
    for (guint i = 0; i < worker->entries->len; i++) {
        if (g_array_index(worker->entries, struct entry, i).job == job) {
            g_array_remove_index(worker->entries, i);
            return true;
        }
    }
    return false;
}

void hs_worker_stop(struct hs_worker *worker)
{
    g_mutex_lock(&worker->mutex);
    worker->stopping = true;
    g_cond_signal(&worker->changed);
    g_mutex_unlock(&worker->mutex);
    if (worker->thread)
        g_thread_join(worker->thread);
    g_array_unref(worker->entries);
    g_mutex_clear(&worker->mutex);
    g_cond_clear(&worker->changed);
    g_free(worker);
}
