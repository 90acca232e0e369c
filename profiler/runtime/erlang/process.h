/* The Erlang process that the calling scheduler works for. Its layout is private, and differs between releases and
 * builds, so its parts are known by what they hold. */
#ifndef HS_RUNTIME_ERLANG_PROCESS_H
#define HS_RUNTIME_ERLANG_PROCESS_H

#include "profiler/runtime/erlang/vm.h"

/* NULL if there is none, or if it cannot be found. Call it only below Erlang code, or in a collection. */
const uintptr_t *hs_erlang_current_process(void);

/* The terms of the module, function and arity with which proc_lib started it, or NULL. For a gen_server or a supervisor
 * they name the callback module. Its terms must be whole, as they are when a collection is about to move them. */
const uintptr_t *hs_erlang_initial_call(const uintptr_t *process);

/* Fills `frames` with the return addresses of a process whose code is not running, and gives their number. */
uint32_t hs_erlang_process_stack(const uintptr_t *process, bool (*is_code)(uintptr_t address), uint64_t *frames,
                                 uint32_t room);

/* Without a native stack: as that, but only the callers, and also of a process that has called into the VM. The JIT
 * saves its stack's top before any call that may use the heap; in other calls, the callers are those of an earlier
 * moment. */
uint32_t hs_erlang_process_callers(const uintptr_t *process, bool (*is_code)(uintptr_t address), uint64_t *frames,
                                   uint32_t room);

#endif
