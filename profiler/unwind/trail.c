#include "profiler/unwind/trail.h"

#include "profiler/unwind/rules.h"

enum { TRAIL_BITS = 3, FRAMES_WORTH_A_TRAIL = 12, WALKS_BETWEEN_TRAILS = 8 };

struct word {
    const uintptr_t *place;
    uintptr_t value;
};

struct junction {
    uintptr_t stack_pointer;
    uintptr_t frame_pointer;
    uint16_t words_above; /* those that must be unchanged to join here */
    int16_t saved_frame_pointer;
    bool needs_frame_pointer;
};

struct hs_trail {
    bool is_borrowed;
    uint32_t length, flags, long_walks;
    uint32_t next; /* the innermost junction that is still open to this walk; `length` or more if none is */
    uint32_t stride;
    uint64_t generation;
    uint64_t frames[HS_MAX_DEPTH];           /* innermost first */
    struct junction junctions[HS_MAX_DEPTH]; /* the same */
    struct word words[2 * HS_MAX_DEPTH];     /* outermost first */
};

static struct hs_trail trails[1 << TRAIL_BITS];

struct hs_trail *hs_trail_borrow(void)
{
    struct hs_trail *trail = &trails[hs_mix(0, (uintptr_t)__builtin_thread_pointer()) >> (64 - TRAIL_BITS)];
    return HS_EXCHANGE(trail->is_borrowed, true) ? NULL : trail;
}

void hs_trail_return(struct hs_trail *trail)
{
    if (trail)
        HS_STORE(trail->is_borrowed, false);
}

/* The innermost junction that is not below the stack pointer and needs at most that many words. */
static uint32_t first_junction(const struct hs_trail *trail, uintptr_t stack_pointer, uint32_t words)
{
    uint32_t low = 0, high = trail->length;
    while (low < high) {
        const struct junction *middle = &trail->junctions[(low + high) / 2];
        if (middle->stack_pointer < stack_pointer || middle->words_above > words)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low;
}

void hs_trail_check(struct hs_trail *trail, uintptr_t stack_pointer, struct hs_range readable)
{
    if (!trail)
        return;
    trail->next = trail->length;
    if (trail->length == 0 || trail->generation != HS_LOAD(hs_rules_generation) ||
        trail->junctions[trail->length - 1].stack_pointer > readable.high)
        return;
    trail->next = first_junction(trail, stack_pointer + HS_WORD, UINT32_MAX);
    trail->stride = 0;
}

/* Each junction that a walk misses costs it a slow step, so more are skipped each time. */
uintptr_t hs_trail_next_junction(struct hs_trail *trail, uintptr_t stack_pointer)
{
    if (!trail || trail->next >= trail->length)
        return UINTPTR_MAX;
    if (trail->junctions[trail->next].stack_pointer < stack_pointer) {
        while (++trail->next < trail->length && trail->junctions[trail->next].stack_pointer < stack_pointer)
            continue;
        trail->next += trail->stride;
        trail->stride = 2 * trail->stride + 2;
    }
    return trail->next < trail->length ? trail->junctions[trail->next].stack_pointer : UINTPTR_MAX;
}

/* Reads outwards, so that each word is one that unwinding would read too. A range that was once readable is no proof:
 * libc can give a fiber's stack back to the kernel unseen. A change closes the junctions below it. */
static bool is_unchanged(struct hs_trail *trail, uint32_t words)
{
#pragma GCC unroll 8
    for (const struct word *word = trail->words + words; word != trail->words;) {
        word--;
        if (*word->place != word->value) {
            trail->next = first_junction(trail, 0, (uint32_t)(word - trail->words));
            return false;
        }
    }
    return true;
}

bool hs_trail_join(struct hs_trail *trail, const struct hs_registers *registers, uint64_t *frames, uint32_t *depth,
                   uint32_t *flags)
{
    const struct junction *junction = &trail->junctions[trail->next];
    uint32_t rest = trail->length - trail->next, room = HS_MAX_DEPTH - *depth;
    if (registers->return_address != trail->frames[trail->next] ||
        (junction->needs_frame_pointer && registers->frame_pointer != junction->frame_pointer) ||
        (trail->flags == HS_STACK_TOO_DEEP && rest < room) || !is_unchanged(trail, junction->words_above))
        return false;
    memcpy(frames + *depth, trail->frames + trail->next, HS_MIN(rest, room) * sizeof *frames);
    *depth += HS_MIN(rest, room);
    *flags = rest > room ? HS_STACK_TOO_DEEP : trail->flags;
    return true;
}

bool hs_trail_start_over(struct hs_trail *trail, uint32_t unwound_frames)
{
    if (!trail || unwound_frames < FRAMES_WORTH_A_TRAIL || ++trail->long_walks % WALKS_BETWEEN_TRAILS != 0)
        return false;
    trail->length = 0;
    trail->generation = HS_LOAD(hs_rules_generation);
    return true;
}

bool hs_trail_add(struct hs_trail *trail, const struct hs_registers *registers, union hs_rule rule)
{
    if (trail->length == HS_MAX_DEPTH)
        return false;
    trail->frames[trail->length] = registers->return_address;
    trail->junctions[trail->length++] = (struct junction){.stack_pointer = registers->stack_pointer,
                                                          .frame_pointer = registers->frame_pointer,
                                                          .saved_frame_pointer = (int16_t)rule.saved_frame_pointer,
                                                          .needs_frame_pointer = rule.kind == HS_RULE_FRAME_POINTER};
    return true;
}

/* Most code keeps changing data in the frame pointer's register, so a saved one counts only if an outer frame needs it.
 */
void hs_trail_end(struct hs_trail *trail, uint32_t flags)
{
    uint16_t count = 0;
    for (uint32_t i = trail->length; i-- > 0;) {
        struct junction *junction = &trail->junctions[i];
        const struct junction *caller = junction + 1;
        if (i + 1 < trail->length && caller->needs_frame_pointer) {
            if (junction->saved_frame_pointer)
                trail->words[count++] = (struct word){
                    (const uintptr_t *)(caller->stack_pointer + (uintptr_t)(intptr_t)junction->saved_frame_pointer),
                    caller->frame_pointer};
            else
                junction->needs_frame_pointer = true;
        }
        trail->words[count++] = (struct word){(const uintptr_t *)junction->stack_pointer - 1, trail->frames[i]};
        junction->words_above = count;
    }
    trail->flags = flags;
    if (flags == HS_STACK_BROKEN)
        trail->length = 0;
}
