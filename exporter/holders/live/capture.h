/* The memory of a process at one moment, with its blocks found: all that the analysis starts from.
 *     g_autoptr(hs_capture) capture = hs_capture_process(pid, limits, false, error);
 *     struct hs_holders *answer = capture ? hs_holders_answer(capture, question, error) : NULL;
 * Errors:  past a limit, either step fails with the reason, and the process runs on. Until the capture is freed,
 *          memory that no step foresaw can end us: see watchdog.h.
 * Threads: capture a process while we have only one. */
#ifndef HS_HOLDERS_LIVE_CAPTURE_H
#define HS_HOLDERS_LIVE_CAPTURE_H

#include "exporter/holders/heaps/heap.h"
#include "exporter/holders/holders.h"
#include "exporter/holders/process/allowance.h"

struct hs_capture {
    char *origin;              /* for errors: "process 12", or a core's path */
    struct hs_holders *result; /* so far the subject, the pauses and notes */
    struct hs_allowance allowance;
    struct hs_core *core; /* NULL for a living process */
    struct hs_snapshot *snapshot;
    struct hs_images *images;
    struct hs_heap *heap;
    struct hs_profile *profile; /* of the live samples, if it runs under heapsip */
    uint64_t *sample_addresses;
};

/* Pauses the process, copies its memory and lets it run on. With `needs_samples`, it must run under heapsip. */
struct hs_capture *hs_capture_process(int pid, struct hs_scan_limits limits, bool needs_samples, GError **error);
/* Reads a core file. `program` is the path of the program that it ran, or NULL to look for that like the libraries. */
struct hs_capture *hs_capture_core(const char *path, const char *program, struct hs_scan_limits limits, GError **error);
void hs_capture_free(struct hs_capture *capture);
typedef struct hs_capture hs_capture; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_capture, hs_capture_free)

/* Puts the origin before the error, and gives false. HS_ERROR_USAGE stands for an unknown allocator. */
bool hs_capture_fail(const struct hs_capture *capture, GError **error);
/* Makes an empty heap, for as many blocks as there is room for. */
void hs_capture_start_heap(struct hs_capture *capture);

#endif
