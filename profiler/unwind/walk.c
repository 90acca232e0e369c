#include "profiler/unwind/walk.h"

#include "profiler/os/system.h"
#include "profiler/unwind/readable.h"
#include "profiler/unwind/rules.h"
#include "profiler/unwind/shortcut.h"

/* A walk moves to another stack at a signal frame, and where code has a stack of its own, as in Erlang and Go. */
enum { MOST_STACK_SWITCHES = 4 };

struct walk {
    struct hs_registers registers;
    struct hs_range readable;
    struct hs_range proven; /* of the first stack: up to the last frame that an object's tables led to */
    unsigned switches;
    uintptr_t interrupted, link; /* at the last signal frame: the return_address, and the link register */
};

enum outcome { GOES_ON, ENDED, BROKE, GOES_TOO_FAR };

static uint32_t flags_for(enum outcome outcome)
{
    return outcome == GOES_TOO_FAR ? HS_STACK_TOO_DEEP : outcome == BROKE ? HS_STACK_BROKEN : 0;
}

static uintptr_t word_at(uintptr_t address)
{
    uintptr_t word;
    memcpy(&word, (const void *)address, sizeof word);
    return word;
}

static bool can_read(struct walk *walk, uintptr_t start, uintptr_t end)
{
    return start >= walk->registers.stack_pointer && start < end && hs_readable_extend(&walk->readable, end);
}

static bool switch_stack(struct walk *walk, uintptr_t stack_pointer)
{
    if (++walk->switches > MOST_STACK_SWITCHES || stack_pointer >= HS_ADDRESS_LIMIT)
        return false;
    walk->registers.stack_pointer = stack_pointer;
    walk->readable.low = walk->readable.high = stack_pointer & -HS_PAGE_BYTES;
    return true;
}

/* `returns` and `saved` are the addresses of the return address and of the caller's frame pointer, which may be 0. */
static enum outcome step_to(struct walk *walk, uintptr_t base, uintptr_t returns, uintptr_t saved)
{
    if (!can_read(walk, returns, base) || (saved && !can_read(walk, saved, saved + HS_WORD)))
        return BROKE;
    struct hs_registers *registers = &walk->registers;
    *registers = (struct hs_registers){hs_return_address_in(word_at(returns)), base,
                                       saved ? word_at(saved) : registers->frame_pointer};
    return GOES_ON;
}

/* A frame pointer points at the caller's, and the return address follows that. */
static enum outcome step_over_frame_record(struct walk *walk, uintptr_t frame)
{
    enum outcome outcome = step_to(walk, frame + 2 * HS_WORD, frame + HS_WORD, frame);
    if (HS_FRAME_RECORD_IS_AT_BASE || outcome != GOES_ON)
        return outcome;
    /* Locals may lie above the record, so the caller's stack pointer is worked out from the caller's own record. */
    union hs_rule caller = hs_rule_for(walk->registers.return_address);
    if (caller.kind == HS_RULE_STACK_POINTER && hs_rule_frame_pointer_place(caller)) {
        uintptr_t base = walk->registers.frame_pointer - (uintptr_t)hs_rule_frame_pointer_place(caller);
        uintptr_t stack_pointer = base - hs_rule_frame_bytes(caller);
        if (stack_pointer >= walk->registers.stack_pointer && stack_pointer < base)
            walk->registers.stack_pointer = stack_pointer;
    }
    return GOES_ON;
}

static enum outcome follow_frame_pointer(struct walk *walk, bool may_switch)
{
    enum { LARGEST_GUESSED_FRAME = 256 * 1024 };
    uintptr_t frame = walk->registers.frame_pointer;
    if (frame == 0)
        return ENDED;
    bool is_near = frame - walk->registers.stack_pointer < LARGEST_GUESSED_FRAME;
    if (frame % HS_WORD != 0)
        return BROKE;
    hs_readable_doubt(&walk->readable, walk->registers.stack_pointer);
    if (is_near && step_over_frame_record(walk, frame) == GOES_ON)
        return GOES_ON;
    bool is_behind = frame >= walk->readable.low && frame < walk->registers.stack_pointer;
    return may_switch && !is_behind && switch_stack(walk, frame) ? step_over_frame_record(walk, frame) : BROKE;
}

static enum outcome cross_signal_frame(struct walk *walk)
{
    uintptr_t context = walk->registers.stack_pointer;
    if (!can_read(walk, context, context + HS_SIGNAL_CONTEXT_BYTES))
        return BROKE;
    walk->registers = hs_registers_at_signal(context);
    walk->interrupted = walk->registers.return_address;
    walk->link = hs_link_at_signal(context);
    uintptr_t resumed = walk->registers.stack_pointer;
    bool same_stack = resumed > context && resumed - context < 8 * HS_PAGE_BYTES;
    return (same_stack && hs_readable_extend(&walk->readable, resumed)) || switch_stack(walk, resumed) ? GOES_ON
                                                                                                       : BROKE;
}

/* A function that has not saved its return address has made no call, so only a signal can have left it. */
static enum outcome step_over_leaf(struct walk *walk, union hs_rule rule)
{
    if (walk->registers.return_address != walk->interrupted)
        return BROKE;
    walk->interrupted = 0;
    walk->registers.return_address = walk->link;
    walk->registers.stack_pointer += hs_rule_frame_bytes(rule);
    return GOES_ON;
}

static enum outcome step(struct walk *walk, union hs_rule rule)
{
    const struct hs_registers *registers = &walk->registers;
    uintptr_t base = (uintptr_t)(intptr_t)rule.offset, returns = (uintptr_t)hs_rule_return_place(rule);
    switch (rule.kind) {
    case HS_RULE_STACK_POINTER:
    case HS_RULE_OWN_STACK_POINTER:
        base += registers->stack_pointer;
        break;
    case HS_RULE_FRAME_POINTER:
    case HS_RULE_OWN_FRAME_POINTER:
        base += registers->frame_pointer;
        break;
    case HS_RULE_REALIGNED:
        base += registers->frame_pointer;
        if (!can_read(walk, base, base + HS_WORD))
            return BROKE;
        return step_to(walk, word_at(base), word_at(base) + returns, registers->frame_pointer);
    case HS_RULE_LEAF:
        return step_over_leaf(walk, rule);
    case HS_RULE_SIGNAL:
        return cross_signal_frame(walk);
    case HS_RULE_NO_TABLES:
    case HS_RULE_GO:
        return follow_frame_pointer(walk, rule.module == 0 || rule.kind == HS_RULE_GO);
    case HS_RULE_OUTERMOST:
    case HS_RULE_FIBER_START:
        return ENDED;
    default:
        return BROKE;
    }
    intptr_t saved = hs_rule_frame_pointer_place(rule);
    return step_to(walk, base, base + returns, saved ? base + (uintptr_t)saved : 0);
}

/* The common case of `step`: cached rules of the plain kinds, up to `high`, which is known to be readable. Stops at the
 * first frame that needs more, and returns the end of the frames. It is not inlined, so that it fits in registers. */
static HS_NOINLINE uint64_t *step_quickly(struct walk *walk, uint64_t *frame, const uint64_t *limit, uintptr_t high)
{
    uintptr_t address = walk->registers.return_address, stack = walk->registers.stack_pointer;
    uintptr_t frame_pointer = walk->registers.frame_pointer;
    union hs_rule rule;
    while (frame < limit && HS_LIKELY(hs_rule_read(hs_rule_first_place(address), address, &rule))) {
        uintptr_t base;
        intptr_t saved = hs_rule_frame_pointer_place(rule);
        *frame = address;
        if (HS_LIKELY(rule.kind == HS_RULE_STACK_POINTER)) {
            base = stack + hs_rule_frame_bytes(rule);
        } else if (rule.kind == HS_RULE_OWN_STACK_POINTER && stack + hs_rule_frame_bytes(rule) <= high) {
            base = stack + hs_rule_frame_bytes(rule);
            frame--;
        } else {
            base = frame_pointer + (uintptr_t)(intptr_t)rule.offset;
            if (rule.kind != HS_RULE_FRAME_POINTER || saved == 0 || base < stack - (uintptr_t)saved)
                break;
        }
        if (HS_UNLIKELY(base > high))
            break;
        frame++;
        if (saved)
            frame_pointer = word_at(base + (uintptr_t)saved);
        address = hs_return_address_in(word_at(base + (uintptr_t)hs_rule_return_place(rule)));
        stack = base;
    }
    walk->registers = (struct hs_registers){address, stack, frame_pointer};
    return frame;
}

static bool is_own(union hs_rule rule)
{
    return rule.kind == HS_RULE_OWN_STACK_POINTER || rule.kind == HS_RULE_OWN_FRAME_POINTER;
}

static bool is_shown(union hs_rule rule)
{
    return !is_own(rule) && rule.kind != HS_RULE_FIBER_START && rule.kind != HS_RULE_NOT_CODE;
}

/* Walks again, slowly. A shortcut is made of plain frames that reach the outermost or the limit, or is not made. */
static HS_COLD void lay_shortcut(struct hs_shortcut *shortcut, struct hs_registers start)
{
    struct walk walk = {.registers = start, .readable = hs_readable_around(start.stack_pointer)};
    uint32_t flags = HS_STACK_BROKEN;
    union hs_rule rule;
    while (is_own(rule = hs_rule_for(walk.registers.return_address)) && step(&walk, rule) == GOES_ON)
        continue;
    while (rule.kind == HS_RULE_STACK_POINTER || rule.kind == HS_RULE_FRAME_POINTER || rule.kind == HS_RULE_OUTERMOST) {
        enum outcome outcome = hs_shortcut_add(shortcut, &walk.registers, rule) ? step(&walk, rule) : GOES_TOO_FAR;
        if (outcome != GOES_ON) {
            flags = flags_for(outcome);
            break;
        }
        rule = hs_rule_for(walk.registers.return_address);
    }
    hs_shortcut_end(shortcut, flags);
}

/* Returns how many frames it unwound, and did not copy from the shortcut. */
HS_INLINE uint32_t unwind(struct walk *walk, struct hs_shortcut *shortcut, struct hs_trace *trace)
{
    uint64_t *frame = trace->frames, *limit = frame + HS_MAX_DEPTH;
    enum outcome outcome = GOES_ON;
    bool guessed = false;
    while (outcome == GOES_ON) {
        uintptr_t junction = hs_shortcut_next_junction(shortcut, walk->registers.stack_pointer);
        frame = step_quickly(walk, frame, limit, HS_MIN(junction, walk->readable.high));
        uint32_t unwound = trace->depth = (uint32_t)(frame - trace->frames);
        if (walk->registers.stack_pointer == junction &&
            hs_shortcut_join(shortcut, &walk->registers, trace->frames, &trace->depth, &trace->flags))
            return unwound;

        union hs_rule rule = hs_rule_for(walk->registers.return_address);
        if (walk->switches == 0 && rule.kind != HS_RULE_NOT_CODE && (rule.module || !guessed))
            walk->proven.high = walk->registers.stack_pointer;
        guessed = guessed || rule.kind == HS_RULE_NO_TABLES;
        bool fits = !is_shown(rule) || frame < limit;
        if (fits && is_shown(rule))
            *frame++ = walk->registers.return_address;
        outcome = fits ? step(walk, rule) : GOES_TOO_FAR;
    }
    hs_readable_remember(walk->proven.low, walk->proven.high);
    trace->flags = flags_for(outcome);
    return trace->depth = (uint32_t)(frame - trace->frames);
}

HS_NOINLINE void hs_walk(struct hs_trace *trace)
{
    const struct hs_registers start = hs_registers_here();
    struct walk walk = {.registers = start, .readable = hs_readable_around(start.stack_pointer)};
    walk.proven.low = walk.readable.low;
    struct hs_shortcut *shortcut = hs_shortcut_borrow();
    hs_shortcut_check(shortcut, start.stack_pointer, walk.readable);
    if (hs_shortcut_start_over(shortcut, unwind(&walk, shortcut, trace)))
        lay_shortcut(shortcut, start);
    hs_shortcut_return(shortcut);
}

void hs_walk_name_modules(struct hs_trace *trace)
{
    for (uint64_t *frame = trace->frames; frame < trace->frames + trace->depth; frame++)
        if (HS_FRAME_MODULE(*frame) == 0)
            *frame |= (uint64_t)hs_rule_for(*frame).module << 48;
}
