/* Erlang's frames. With +JPperf the JIT keeps frame pointers, so the native walk finds the callers. Here the VM's own
 * tables give them names and lines, and the heap of a process gets a frame that says which process it is. */
#ifndef HS_RUNTIME_ERLANG_FRAMES_H
#define HS_RUNTIME_ERLANG_FRAMES_H

#include "profiler/runtime/erlang/vm.h"

/* Leaves a note if this VM's frames cannot be named. Call it while only one thread runs. */
void hs_erlang_frames_start(void);
void hs_erlang_extend(struct hs_trace *trace);

#endif
