#include "profiler/runtime/script.h"

#include "profiler/ledger/names.h"
#include "profiler/os/finder.h"
#include "profiler/process/process.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/sampler.h"
#include "profiler/unwind/modules.h"
#include "profiler/unwind/rules.h"
#include "profiler/unwind/tables.h"

/* These stand in a trace for a call of the loop, and for one that takes all the script frames that are left. */
enum { ONE_CALL = 1, ALL_CALLS = 2 };
enum { MOST_STEPS = 8 * HS_MAX_DEPTH };

bool hs_script_is_loaded(const struct hs_interpreter *interpreter)
{
    const struct link_map *object = HS_LOAD(interpreter->object);
    return object && hs_modules_is_at(interpreter->module, (uintptr_t)object);
}

bool hs_script_claim(struct hs_interpreter *interpreter, const struct link_map *object, const char *name)
{
    if (HS_EXCHANGE(interpreter->is_claimed, 1))
        return false;
    if (hs_script_is_loaded(interpreter) || !(interpreter->module = hs_modules_note(object))) {
        if (object != interpreter->object)
            hs_ledger_note("heapsip follows one ", name,
                           " in a process. Another is loaded, and has native frames only.");
        HS_STORE(interpreter->is_claimed, 0);
        return false;
    }
    HS_STORE(interpreter->object, NULL);
    const struct hs_ledger_module *module =
        (const struct hs_ledger_module *)hs_ledger.regions[HS_REGION_MODULES].base + interpreter->module;
    const char *path = hs_ledger.regions[HS_REGION_TEXT].base + module->path, *slash = strrchr(path, '/');
    interpreter->code = (struct hs_range){module->start, module->end};
    interpreter->loop = (struct hs_range){0};
    interpreter->shares_object = !strstr(slash ? slash : path, name);
    return true;
}

void hs_script_publish(struct hs_interpreter *interpreter, const struct link_map *object)
{
    HS_STORE(interpreter->object, object);
    HS_STORE(interpreter->is_claimed, 0);
}

void *hs_script_variable(const struct link_map *object, const char *name)
{
    void *copy = hs_object_symbol(hs_objects_next(NULL), name);
    return copy ? copy : hs_object_symbol(object, name);
}

struct hs_range hs_script_symbol(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbol = hs_object_definition(object, name);
    uintptr_t start = symbol ? object->l_addr + symbol->st_value : 0;
    return (struct hs_range){start, symbol ? start + symbol->st_size : 0};
}

uintptr_t hs_script_function_at(const struct link_map *object, uintptr_t address)
{
    struct dl_find_object found;
    struct hs_description description;
    bool is_covered = hs_find_object((void *)address, &found) == 0 &&
                      hs_tables_find(hs_object_segments(object), found.dlfo_eh_frame, address, &description);
    return is_covered ? description.start : 0;
}

bool hs_script_passes_through(const struct hs_trace *trace, struct hs_range range)
{
    for (uint32_t i = 0; i < trace->depth; i++)
        if (hs_range_holds(range, trace->frames[i] - 1))
            return true;
    return false;
}

bool hs_script_is_generated(uint64_t frame)
{
    union hs_rule rule = hs_rule_for(frame);
    return rule.kind == HS_RULE_NO_TABLES && rule.module == 0;
}

/* The native frame that takes the script frames which no call of the loop has taken: the outermost such call, failing
 * that the interpreter's outermost frame. If the walk ended early, they go after its end. */
static uint32_t last_place(struct hs_trace *trace, const struct hs_interpreter *interpreter)
{
    uint32_t in_loop = trace->depth, in_code = trace->depth;
    for (uint32_t i = 0; i < trace->depth; i++) {
        if (hs_range_holds(interpreter->loop, trace->frames[i] - 1)) {
            in_loop = i;
        } else if (hs_range_holds(interpreter->code, trace->frames[i])) {
            in_code = i;
        } else if (interpreter->compiles && hs_script_is_generated(trace->frames[i])) {
            trace->flags = 0;
            return trace->depth = i;
        }
    }
    if (trace->flags)
        return trace->depth;
    return in_loop < trace->depth ? in_loop : in_code;
}

/* Leaves only the native frames that stay and the marks of calls, at the far end of the trace. Returns the first. */
static uint32_t set_aside(struct hs_trace *trace, const struct hs_interpreter *interpreter)
{
    uint32_t last = last_place(trace, interpreter), first = HS_MAX_DEPTH;
    for (uint32_t i = trace->depth; i-- > 0;) {
        uint64_t frame = trace->frames[i];
        if (i == last)
            trace->frames[--first] = ALL_CALLS;
        else if (hs_range_holds(interpreter->loop, frame - 1))
            trace->frames[--first] = ONE_CALL;
        else if (interpreter->shares_object || !hs_range_holds(interpreter->code, frame))
            trace->frames[--first] = frame;
    }
    return first;
}

struct loom {
    struct hs_trace *trace;
    uint32_t waiting; /* the frames from here on are still to be woven in */
    unsigned steps;
    hs_script_reader *read;
    void *cursor;
    struct hs_script_step next;
    bool has_next;
};

static void advance(struct loom *loom)
{
    loom->next = (struct hs_script_step){0};
    loom->has_next = ++loom->steps < MOST_STEPS && loom->read(loom->cursor, &loom->next);
}

/* With no room, the outermost frame gives way. */
static void append(struct loom *loom, uint64_t frame)
{
    struct hs_trace *trace = loom->trace;
    if (trace->depth == loom->waiting) {
        trace->flags |= HS_STACK_TOO_DEEP;
        if (trace->depth == HS_MAX_DEPTH) {
            loom->has_next = false;
            return;
        }
        loom->waiting++;
        memmove(trace->frames + loom->waiting, trace->frames + trace->depth,
                (HS_MAX_DEPTH - loom->waiting) * sizeof frame);
    }
    trace->frames[trace->depth++] = frame;
}

static void append_script_frames(struct loom *loom, uint64_t mark)
{
    for (bool is_done = false; loom->has_next && !is_done;) {
        is_done = loom->next.is_entry && mark == ONE_CALL;
        if (loom->next.frame)
            append(loom, loom->next.frame);
        if (loom->has_next)
            advance(loom);
    }
}

void hs_script_weave(struct hs_trace *trace, const struct hs_interpreter *interpreter, hs_script_reader *read,
                     void *cursor)
{
    struct loom loom = {.trace = trace, .read = read, .cursor = cursor};
    do
        advance(&loom);
    while (loom.has_next && !loom.next.frame);
    if (!loom.has_next)
        return;
    loom.waiting = set_aside(trace, interpreter);
    trace->depth = 0;
    while (loom.waiting < HS_MAX_DEPTH) {
        uint64_t frame = trace->frames[loom.waiting++];
        if (frame == ONE_CALL || frame == ALL_CALLS)
            append_script_frames(&loom, frame);
        else
            append(&loom, frame);
    }
    append_script_frames(&loom, ALL_CALLS);
}

/* In Python, lone surrogates stand for the bytes of a file name that were not valid text. */
char *hs_script_put_letter(char *end, uint32_t letter)
{
    if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
        *end++ = (char)letter;
        return end;
    }
    unsigned following = 1 + (letter >= 0x800) + (letter >= 0x10000);
    *end++ = (char)(0xff80 >> following | letter >> 6 * following);
    while (following--)
        *end++ = (char)(0x80 | (letter >> 6 * following & 0x3f));
    return end;
}

bool hs_script_decide(struct hs_block *block)
{
    if (!hs_process_ready()) {
        hs_sampler_skip(hs_process_rest());
        return false;
    }
    bool is_ours = hs_thread.busy++;
    bool is_sample = hs_sampler_decide(block->size, &block->weight) && !is_ours;
    hs_thread.busy--;
    return is_sample;
}

void hs_script_record(struct hs_block *block, uint32_t shown_heap)
{
    uint64_t begun = hs_pace_begin_work();
    hs_thread.busy++;
    block->stack = hs_capture(shown_heap);
    block->born = hs_ledger_time();
    hs_stacks_count(block->stack, block->size, block->weight);
    uint32_t sample = hs_live_add(block);
    if (sample)
        hs_live_attach(sample);
    hs_pace_end_work(begun);
    hs_thread.busy--;
}
