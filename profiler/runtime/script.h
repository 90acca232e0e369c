/* What the interpreters share: being found, and weaving their frames into a native stack.
 *
 * Frames are read from the interpreter's own structures, inside a hook, at any moment of its bookkeeping. So a reader
 * calls nothing that allocates, raises or locks, and reads only the calling thread's frames, which stand still. */
#ifndef HS_RUNTIME_SCRIPT_H
#define HS_RUNTIME_SCRIPT_H

#include <string.h>

#include "profiler/arch/cpu.h"
#include "profiler/os/objects.h"
#include "profiler/sample/live.h"
#include "profiler/unwind/readable.h"

struct hs_interpreter {
    const struct link_map *object; /* stored last */
    uint32_t module;
    uint32_t is_claimed;
    struct hs_range code;
    struct hs_range loop; /* the function that runs byte code; empty while unknown */
    bool shares_object;   /* it is linked into the user's program, whose frames must stay */
    bool compiles;        /* native frames cannot be followed past the code that it generates */
};

/* False if another object is the interpreter already. Otherwise hs_script_publish follows. */
bool hs_script_claim(struct hs_interpreter *interpreter, const struct link_map *object, const char *name);
void hs_script_publish(struct hs_interpreter *interpreter, const struct link_map *object);
/* False before hs_script_publish, and after an unloading. Publish NULL to forget the interpreter. */
bool hs_script_is_loaded(const struct hs_interpreter *interpreter);

/* A variable of the object, or the program's copy of it. */
void *hs_script_variable(const struct link_map *object, const char *name);
/* Where an exported symbol lies; an empty range at 0 if there is none. */
struct hs_range hs_script_symbol(const struct link_map *object, const char *name);
/* The start of the function that holds the address, by the unwind tables; 0 if they do not cover it. */
uintptr_t hs_script_function_at(const struct link_map *object, uintptr_t address);
/* Whether a return address lies outside every object, as in the code of a JIT. */
bool hs_script_is_generated(uint64_t frame);
bool hs_script_passes_through(const struct hs_trace *trace, struct hs_range range);

struct hs_script_step {
    uint64_t frame; /* from hs_script_frame; 0 if there is nothing to show */
    bool is_entry;  /* the outermost of those that one call of the loop runs */
};

/* Gives the next frame outwards. False at the end. */
typedef bool hs_script_reader(void *cursor, struct hs_script_step *step);

/* Puts script frames in the place of each call of the loop, and drops the interpreter's other frames.
 * Leaves the trace alone if there is no script frame. */
void hs_script_weave(struct hs_trace *trace, const struct hs_interpreter *interpreter, hs_script_reader *read,
                     void *cursor);

/* Writes a code point as UTF-8, and returns the end. */
enum { HS_LONGEST_LETTER = 4 };
char *hs_script_put_letter(char *end, uint32_t letter);

/* For an allocation that hs_sampler_due has picked: true if it is a sample, and then `block` has its weight.
 * One visit spans this and the next. */
bool hs_script_decide(struct hs_block *block);
/* Records a weighed block under the calling stack, which is shown as part of `shown_heap`. */
void hs_script_record(struct hs_block *block, uint32_t shown_heap);

HS_INLINE bool hs_range_holds(struct hs_range range, uintptr_t address)
{
    return address - range.low < range.high - range.low;
}

/* A field of one of the interpreter's structures. Such reads happen in the order in which they are written. */
#define HS_FIELD(type, base, offset) (*(const volatile __typeof__(type) *)((uintptr_t)(base) + (offset)))
#define HS_POINTER(base, offset) HS_FIELD(uintptr_t, base, offset)

HS_INLINE bool hs_may_be_pointer(uintptr_t value)
{
    return value % sizeof(uintptr_t) == 0 && value >= 1 << 16 && value < HS_ADDRESS_LIMIT;
}

#endif
