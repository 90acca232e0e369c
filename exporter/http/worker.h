/* One thread that runs jobs in the order in which they are due. After each it rests for as long as the job took, up to
 * a second, so that it never holds a core, or a lock that its jobs take, for long.
 * Threads: any. */
#ifndef HS_HTTP_WORKER_H
#define HS_HTTP_WORKER_H

#include "exporter/base/error.h"

typedef void hs_job_runner(void *job, void *context);

struct hs_worker *hs_worker_start(hs_job_runner *run, void *context, GError **error);
void hs_worker_add(struct hs_worker *worker, void *job, double after_seconds);
/* True if the job had not begun, and now never will. */
bool hs_worker_cancel(struct hs_worker *worker, void *job);
/* Waits for the job that is running, and forgets the others. */
void hs_worker_stop(struct hs_worker *worker);

#endif
