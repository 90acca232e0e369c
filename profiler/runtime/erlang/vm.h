/* What we use of Erlang's VM. Up to OTP 28 it exports all its symbols; from 29 only its symbol table has them. */
#ifndef HS_RUNTIME_ERLANG_VM_H
#define HS_RUNTIME_ERLANG_VM_H

#include "profiler/runtime/script.h"

#define HS_ERLANG_SYMBOLS(EACH) \
    /* These are for the heaps. */ \
    EACH(erts_allctrs) \
    EACH(erts_alc_a2ad) \
    /* Only a VM that can keep frame pointers has this. */ \
    EACH(erts_frame_layout) \
    /* Only the JIT has this. */ \
    EACH(erts_jit_asm_dump) \
    /* All the others are for frames. */ \
    EACH(erl_create_process) \
    EACH(erts_alc_n2td) \
    EACH(erts_get_scheduler_data) \
    EACH(erts_lookup_function_info) \
    EACH(erts_pd_hash_get) \
    EACH(erts_thr_progress_unmanaged_continue__) \
    EACH(erts_thr_progress_unmanaged_delay__) \
    EACH(enif_get_atom) \
    EACH(enif_get_list_cell) \
    EACH(enif_get_tuple) \
    EACH(enif_get_uint) \
    EACH(enif_make_existing_atom) \
    EACH(enif_system_info)

/* Whether the JIT runs Erlang's calls on the CPU's own stack. Where calls do not push, it keeps a stack of its own. */
enum { HS_ERLANG_HAS_NATIVE_STACK = !HS_HAS_LINK_REGISTER };

/* Where each symbol lies. One that is missing has an empty range at 0. */
#define HS_ERLANG_FIELD(name) struct hs_range name;
extern HS_HIDDEN struct hs_erlang_vm {
    HS_ERLANG_SYMBOLS(HS_ERLANG_FIELD)
} hs_erlang_vm;

/* One of those functions, given the types of its result and parameters. A term is a word. Those of the interface for
 * NIFs that are listed here need no environment. */
#define HS_ERLANG_FUNCTION(result, name, ...) ((result(*)(__VA_ARGS__))hs_erlang_vm.name.low)

/* Fills hs_erlang_vm. False if the program's symbol table was needed, and is stripped or unreadable. */
bool hs_erlang_find_symbols(void);
/* Whether it found all that frames need. */
bool hs_erlang_has_frame_symbols(void);

bool hs_erlang_is_vm_code(uintptr_t address);

#endif
