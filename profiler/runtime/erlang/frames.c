#include "profiler/runtime/erlang/frames.h"

#include "profiler/ledger/names.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/runtime/erlang/allocators.h"
#include "profiler/runtime/erlang/process.h"

enum { OLDEST_RELEASE = 25, NEWEST_RELEASE = 29 };
enum { LINE_BITS = 24, TEXT_BITS = 24, CACHE_BITS = 12, LONGEST_ATOM = 160, LONGEST_FILE = 320 };

/* The VM's FunctionInfo. */
struct function {
    const uintptr_t *call; /* the terms of the module and the name, and the arity; NULL outside Erlang code */
    uintptr_t unused;
    uint32_t place; /* an index in `files`, above the line; 0 if unknown */
    const uintptr_t *files;
};

static bool is_known, has_jit, has_checked;
static HS_LARGE uint64_t cache[1 << CACHE_BITS];

static struct function function_at(uintptr_t address)
{
    struct function function = {0};
    HS_ERLANG_FUNCTION(void, erts_lookup_function_info, struct function *, uintptr_t, int)(&function, address, true);
    return function;
}

static bool is_code(uintptr_t address)
{
    return function_at(address).call;
}

/* A file's name is a list of code points. */
static void print_file(uintptr_t list, char *text, size_t capacity)
{
    const char *limit = text + capacity - HS_LONGEST_LETTER;
    uintptr_t item;
    uint32_t letter;
    while (text < limit &&
           HS_ERLANG_FUNCTION(int, enif_get_list_cell, void *, uintptr_t, uintptr_t *, uintptr_t *)(NULL, list, &item,
                                                                                                    &list) &&
           HS_ERLANG_FUNCTION(int, enif_get_uint, void *, uintptr_t, uint32_t *)(NULL, item, &letter))
        text = hs_script_put_letter(text, letter);
    *text = '\0';
}

/* All but the arity are terms. `file` is 0 if there is none. */
struct name {
    uintptr_t module, function, arity, file;
};

/* Writes the atom as Erlang does, and returns the end. NULL if it is long, or has letters beyond Latin-1. The VM's own
 * printer is of no use: it locks the table of atoms, and the sample may be of a new atom. */
static char *print_atom(char *end, uintptr_t atom)
{
    enum { LATIN_1 = 1 };
    char letters[LONGEST_ATOM];
    if (!end || !HS_ERLANG_FUNCTION(int, enif_get_atom, void *, uintptr_t, char *, unsigned,
                                    int)(NULL, atom, letters, sizeof letters, LATIN_1))
        return NULL;
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@";
    bool is_quoted = *letters < 'a' || *letters > 'z' || letters[strspn(letters, plain)];
    end = mempcpy(end, "'", is_quoted);
    for (const char *letter = letters; *letter; letter++)
        end = hs_script_put_letter(end, (uint8_t)*letter);
    return mempcpy(end, "'", is_quoted);
}

static HS_COLD uint64_t print_frame(struct name name, bool is_heap)
{
    char function[4 * LONGEST_ATOM + 40], file[LONGEST_FILE] = "";
    char *end = print_atom(function, name.module);
    if (!(end = print_atom(end ? mempcpy(end, ":", 1) : NULL, name.function)))
        return 0;
    stpcpy(stpcpy(stpcpy(end, "/"), hs_decimal((uint8_t)name.arity).text), is_heap ? " [process heap]" : "");
    if (name.file)
        print_file(name.file, file, sizeof file);
    return hs_script_frame(function, file, 0);
}

/* A frame without its line, or 0 if it cannot be printed or stored. Printing is slow, so texts are remembered, each in
 * one word with the rest of its hash. */
static uint64_t frame_of(struct name name, bool is_heap)
{
    uint64_t hash = hs_mix(hs_mix(hs_mix(hs_mix(is_heap, name.module), name.function), name.arity), name.file);
    uint64_t *place = &cache[hash >> (64 - CACHE_BITS)], entry = HS_LOAD(*place), tag = hs_mix(hash, 1) >> TEXT_BITS;
    if (entry >> TEXT_BITS != tag) {
        entry = tag << TEXT_BITS | HS_FRAME_TEXT(print_frame(name, is_heap));
        HS_STORE(*place, entry);
    }
    uint64_t text = entry & ((1 << TEXT_BITS) - 1);
    return text ? (uint64_t)HS_FRAME_SCRIPT << 48 | text << LINE_BITS : 0;
}

/* What is left as an address, such as the JIT's shared fragments, is named from the perf map. */
static uint64_t name_frame(uint64_t return_address)
{
    struct function function = function_at(return_address - 1);
    if (!function.call)
        return return_address;
    struct name name = {function.call[0], function.call[1], function.call[2],
                        function.place ? function.files[function.place >> LINE_BITS] : 0};
    uint64_t frame = frame_of(name, false);
    return frame ? frame | (function.place & ((1 << LINE_BITS) - 1)) : return_address;
}

static void name_frames(struct hs_trace *trace, uint32_t first)
{
    for (uint32_t i = first; i < trace->depth; i++)
        trace->frames[i] = name_frame(trace->frames[i]);
}

/* A process's own heap, as opposed to a message or the first heap of a process that it spawns. */
static bool is_own_heap(const struct hs_trace *trace)
{
    enum { TYPE_SHIFT = 7 };
    const char *const *name =
        (const char *const *)hs_erlang_vm.erts_alc_n2td.low + (hs_erlang_process_block_type(trace->heap) >> TYPE_SHIFT);
    return hs_range_holds(hs_erlang_vm.erts_alc_n2td, (uintptr_t)name) && *name &&
           (strcmp(*name, "heap") == 0 || strcmp(*name, "old_heap") == 0) &&
           !hs_script_passes_through(trace, hs_erlang_vm.erl_create_process);
}

/* A large heap, which is the kind that leaks, is collected on a dirty scheduler. This hangs the collector's frames
 * below the stack of the process that it works for, and returns their number. */
static uint32_t add_process_stack(struct hs_trace *trace, const uintptr_t *process)
{
    enum { COLLECTOR_FRAMES = 4 };
    uint32_t kept = 0;
    while (kept < HS_MIN(trace->depth, COLLECTOR_FRAMES) && hs_erlang_is_vm_code(trace->frames[kept]))
        kept++;
    trace->depth = kept + hs_erlang_process_stack(process, is_code, trace->frames + kept, HS_MAX_DEPTH - kept);
    trace->flags = 0;
    return kept;
}

/* Without a native stack, the walk has only the running function, and goes on into the scheduler. This puts the
 * function's callers in the place of that. */
static void add_callers(struct hs_trace *trace, uint32_t first)
{
    const uintptr_t *process = hs_erlang_current_process();
    if (!process)
        return;
    while (first < trace->depth && hs_script_is_generated(trace->frames[first]))
        first++;
    trace->depth = first + hs_erlang_process_callers(process, is_code, trace->frames + first, HS_MAX_DEPTH - first);
    trace->flags = trace->depth == HS_MAX_DEPTH ? HS_STACK_TOO_DEEP : 0;
}

/* Which code a process is running when its heap is collected is mostly chance. So the process itself gets the frame
 * that is the innermost of Erlang's, at `place`. */
static void add_process_frame(struct hs_trace *trace, const uintptr_t *process, uint32_t place)
{
    enum { INTEGER_SHIFT = 4 };
    const uintptr_t *call = hs_erlang_initial_call(process);
    uint64_t frame = call ? frame_of((struct name){call[0], call[1], call[2] >> INTEGER_SHIFT, 0}, true) : 0;
    if (!frame || place == HS_MAX_DEPTH)
        return;
    if (trace->depth == HS_MAX_DEPTH)
        trace->flags |= HS_STACK_TOO_DEEP;
    else
        trace->depth++;
    memmove(trace->frames + place + 1, trace->frames + place, (trace->depth - place - 1) * sizeof frame);
    trace->frames[place] = frame;
}

/* The flags that decide this are read after the first thread has started. */
static void check_frame_pointers(void)
{
    if (HS_LOAD(has_checked) || HS_EXCHANGE(has_checked, true) || HS_FIELD(int, hs_erlang_vm.erts_frame_layout.low, 0))
        return;
    hs_ledger_note("Erlang runs without frame pointers, so most names of its functions are missing. ",
                   "ERL_AFLAGS='+JPperf map' turns them on, but the VM cannot start with that flag ",
                   "where writable code is forbidden, as under MemoryDenyWriteExecute.");
}

/* The JIT's own fragments also run between two processes, when there is no current one. */
static bool runs_a_function(const struct hs_trace *trace, uint32_t first)
{
    for (; first < trace->depth && hs_script_is_generated(trace->frames[first]); first++)
        if (is_code(trace->frames[first] - 1))
            return true;
    return false;
}

void hs_erlang_extend(struct hs_trace *trace)
{
    if (!is_known)
        return;
    uint32_t first = 0; /* of the JIT's frames */
    while (first < trace->depth && !hs_script_is_generated(trace->frames[first]))
        first++;
    bool is_in_erlang = first < trace->depth, is_heap = is_own_heap(trace);
    const uintptr_t *process = is_heap ? hs_erlang_current_process() : NULL;
    if (is_heap && !process && runs_a_function(trace, first))
        hs_ledger_note("The processes of this VM are unknown to heapsip, so their heaps may lack names.", "", "");
    if (is_in_erlang) {
        if (HS_ERLANG_HAS_NATIVE_STACK)
            check_frame_pointers();
        else
            add_callers(trace, first);
        name_frames(trace, first);
    } else if (process && has_jit) {
        /* The tables of code are freed once no thread can be using them. A dirty scheduler has to say that it is. */
        int delay = HS_ERLANG_FUNCTION(int, erts_thr_progress_unmanaged_delay__, void)();
        first = add_process_stack(trace, process);
        name_frames(trace, first);
        HS_ERLANG_FUNCTION(void, erts_thr_progress_unmanaged_continue__, int)(delay);
    }
    if (process)
        add_process_frame(trace, process, first);
}

static bool is_known_release(void)
{
    /* The public ErlNifSysInfo. The VM fills as much of it as it knows. */
    struct {
        int driver_version[2];
        const char *erts_version, *release;
        int rest[8];
    } system = {0};
    HS_ERLANG_FUNCTION(void, enif_system_info, void *, size_t)(&system, sizeof system);
    uint64_t release;
    return system.release && hs_parse_digits(system.release, 10, &release) && release >= OLDEST_RELEASE &&
           release <= NEWEST_RELEASE;
}

void hs_erlang_frames_start(void)
{
    hs_wipe(cache, sizeof cache);
    has_checked = false;
    has_jit = hs_erlang_vm.erts_jit_asm_dump.low;
    is_known = hs_erlang_has_frame_symbols() && is_known_release();
    if (!has_jit)
        hs_ledger_note("This Erlang runs without the JIT, so the names of its functions are missing.", "", "");
    else if (!is_known)
        hs_ledger_note("This build of Erlang is unknown to heapsip, so its functions have no lines, and have names ",
                       "only under ERL_AFLAGS='+JPperf map'. The heaps of processes may lack names.", "");
}
