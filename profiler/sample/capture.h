/* Gives the calling thread's stack, native and script frames together, as a stack of the ledger. */
#ifndef HS_SAMPLE_CAPTURE_H
#define HS_SAMPLE_CAPTURE_H

#include "profiler/ledger/stacks.h"

/* Rewrites a trace of bare return addresses, to add frames from hs_script_frame. It runs inside a hook, with
 * hs_thread.busy set, and keeps errno. */
typedef void hs_trace_extender(struct hs_trace *trace);

void hs_capture_add_extender(hs_trace_extender *extender);

/* A pinned stack; the heap's overflow stack if there is no room. Needs a ledger, and hs_thread.busy set. */
uint32_t hs_capture(uint32_t heap);

/* Frees the buffers of the threads that the fork left behind, and lends one until the next capture. */
struct hs_trace *hs_capture_after_fork(void);

#endif
