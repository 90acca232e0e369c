/* Erlang's heaps: "binary", "process", "ets" and, for the VM's other allocators, "erlang".
 * Every block goes through the table erts_allctrs, whose functions we swap. */
#ifndef HS_RUNTIME_ERLANG_ALLOCATORS_H
#define HS_RUNTIME_ERLANG_ALLOCATORS_H

#include "profiler/runtime/erlang/vm.h"

/* Whether the table is there, and has the size that we expect. */
bool hs_erlang_knows_allocators(void);
/* Call it once the table is filled. False if a heap with a name of its own is left out. */
bool hs_erlang_wrap_allocators(void);
void hs_erlang_unwrap_allocators(void);

/* During a sample in `heap`: the VM's number for the type of the block if that is the heap "process", otherwise 0. */
uint32_t hs_erlang_process_block_type(uint32_t heap);

#endif
