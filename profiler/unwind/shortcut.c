#include "profiler/unwind/shortcut.h"

#include "profiler/unwind/rules.h"

enum { SHORTCUT_BITS = 3, FRAMES_WORTH_A_SHORTCUT = 12, WALKS_BETWEEN_SHORTCUTS = 8 };

struct word {
    const uintptr_t *place;
    uintptr_t value;
};

struct junction {
    uintptr_t stack_pointer;
    uintptr_t frame_pointer;
    uint16_t words_above;                              /* those that must be unchanged to join here */
    int32_t saved_frame_pointer, saved_return_address; /* offsets from the caller's stack pointer */
    bool needs_frame_pointer;
};

struct hs_shortcut {
    bool is_borrowed;
    uint32_t length, flags, long_walks;
    uint32_t next; /* the innermost junction that is still open to this walk; `length` or more if none is */
    uint32_t stride;
    uint64_t generation;
    uint64_t frames[HS_MAX_DEPTH];           /* innermost first */
    struct junction junctions[HS_MAX_DEPTH]; /* the same */
    struct word words[2 * HS_MAX_DEPTH];     /* outermost first */
};

static HS_LARGE struct hs_shortcut shortcuts[1 << SHORTCUT_BITS];

struct hs_shortcut *hs_shortcut_borrow(void)
{
    struct hs_shortcut *shortcut = &shortcuts[hs_mix(0, (uintptr_t)__builtin_thread_pointer()) >> (64 - SHORTCUT_BITS)];
    return HS_EXCHANGE(shortcut->is_borrowed, true) ? NULL : shortcut;
}

void hs_shortcut_return(struct hs_shortcut *shortcut)
{
    if (shortcut)
        HS_STORE(shortcut->is_borrowed, false);
}

/* The innermost junction that is not below the stack pointer and needs at most that many words. */
static uint32_t first_junction(const struct hs_shortcut *shortcut, uintptr_t stack_pointer, uint32_t words)
{
    uint32_t low = 0, high = shortcut->length;
    while (low < high) {
        const struct junction *middle = &shortcut->junctions[(low + high) / 2];
        if (middle->stack_pointer < stack_pointer || middle->words_above > words)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low;
}

void hs_shortcut_check(struct hs_shortcut *shortcut, uintptr_t stack_pointer, struct hs_range readable)
{
    if (!shortcut)
        return;
    shortcut->next = shortcut->length;
    if (shortcut->length == 0 || shortcut->generation != HS_LOAD(hs_rules_generation) ||
        shortcut->junctions[shortcut->length - 1].stack_pointer > readable.high)
        return;
    shortcut->next = first_junction(shortcut, stack_pointer + HS_WORD, UINT32_MAX);
    shortcut->stride = 0;
}

/* Each junction that a walk misses costs it a slow step, so more are skipped each time. */
uintptr_t hs_shortcut_next_junction(struct hs_shortcut *shortcut, uintptr_t stack_pointer)
{
    if (!shortcut || shortcut->next >= shortcut->length)
        return UINTPTR_MAX;
    if (shortcut->junctions[shortcut->next].stack_pointer < stack_pointer) {
        while (++shortcut->next < shortcut->length && shortcut->junctions[shortcut->next].stack_pointer < stack_pointer)
            continue;
        shortcut->next += shortcut->stride;
        shortcut->stride = 2 * shortcut->stride + 2;
    }
    return shortcut->next < shortcut->length ? shortcut->junctions[shortcut->next].stack_pointer : UINTPTR_MAX;
}

/* Reads outwards, so that each word is one that unwinding would read too. A range that was once readable is no proof:
 * libc can give a fiber's stack back to the kernel unseen. A change closes the junctions below it. */
static bool is_unchanged(struct hs_shortcut *shortcut, uint32_t words)
{
#pragma GCC unroll 8
    for (const struct word *word = shortcut->words + words; word != shortcut->words;) {
        word--;
        if (*word->place != word->value) {
            shortcut->next = first_junction(shortcut, 0, (uint32_t)(word - shortcut->words));
            return false;
        }
    }
    return true;
}

bool hs_shortcut_join(struct hs_shortcut *shortcut, const struct hs_registers *registers, uint64_t *frames,
                      uint32_t *depth, uint32_t *flags)
{
    const struct junction *junction = &shortcut->junctions[shortcut->next];
    uint32_t rest = shortcut->length - shortcut->next, room = HS_MAX_DEPTH - *depth;
    if (registers->return_address != shortcut->frames[shortcut->next] ||
        (junction->needs_frame_pointer && registers->frame_pointer != junction->frame_pointer) ||
        (shortcut->flags == HS_STACK_TOO_DEEP && rest < room) || !is_unchanged(shortcut, junction->words_above))
        return false;
    memcpy(frames + *depth, shortcut->frames + shortcut->next, HS_MIN(rest, room) * sizeof *frames);
    *depth += HS_MIN(rest, room);
    *flags = rest > room ? HS_STACK_TOO_DEEP : shortcut->flags;
    return true;
}

bool hs_shortcut_start_over(struct hs_shortcut *shortcut, uint32_t unwound_frames)
{
    if (!shortcut || unwound_frames < FRAMES_WORTH_A_SHORTCUT || ++shortcut->long_walks % WALKS_BETWEEN_SHORTCUTS != 0)
        return false;
    shortcut->length = 0;
    shortcut->generation = HS_LOAD(hs_rules_generation);
    return true;
}

bool hs_shortcut_add(struct hs_shortcut *shortcut, const struct hs_registers *registers, union hs_rule rule)
{
    if (shortcut->length == HS_MAX_DEPTH)
        return false;
    shortcut->frames[shortcut->length] = registers->return_address;
    shortcut->junctions[shortcut->length++] =
        (struct junction){.stack_pointer = registers->stack_pointer,
                          .frame_pointer = registers->frame_pointer,
                          .saved_frame_pointer = (int32_t)hs_rule_frame_pointer_place(rule),
                          .saved_return_address = (int32_t)hs_rule_return_place(rule),
                          .needs_frame_pointer = rule.kind == HS_RULE_FRAME_POINTER};
    return true;
}

static struct word word_near(uintptr_t stack_pointer, intptr_t offset)
{
    const uintptr_t *place = (const uintptr_t *)(stack_pointer + (uintptr_t)offset);
    return (struct word){place, *place};
}

/* Most code keeps data in the frame pointer's register, so a saved one counts only if an outer frame needs it. */
void hs_shortcut_end(struct hs_shortcut *shortcut, uint32_t flags)
{
    uint16_t count = 0;
    for (uint32_t i = shortcut->length; i-- > 1;) {
        const struct junction *caller = &shortcut->junctions[i];
        struct junction *junction = &shortcut->junctions[i - 1];
        shortcut->words[count++] = word_near(caller->stack_pointer, junction->saved_return_address);
        if (caller->needs_frame_pointer && junction->saved_frame_pointer)
            shortcut->words[count++] = word_near(caller->stack_pointer, junction->saved_frame_pointer);
        else if (caller->needs_frame_pointer)
            junction->needs_frame_pointer = true;
        junction->words_above = count;
    }
    shortcut->flags = flags;
    if (flags == HS_STACK_BROKEN)
        shortcut->length = 0;
}
