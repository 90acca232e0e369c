#include "profiler/arch/epilogue.h"

#include "profiler/arch/cpu.h"
#include "profiler/arch/x86_64/decode.h"

enum { LONGEST_READ = 24, MOST_STEPS = 4096, MOST_TARGETS = 48, CALL_ALIGNMENT = 16 };

/* What the field of ModRM adds to the opcodes 0x81 and 0x83, and to 0xff. */
enum { ADD = 0, SUBTRACT = 5, CALL = 2, JUMP = 4, PUSH = 6 };

/* A place in the code, as a distance from the return address, and what was taken off the stack on the way there. */
struct path {
    int32_t at;
    int16_t popped_words;
    int16_t frame_pointer_word; /* counted from 1; 0 if the register was not popped */
};

/* Each branch target is followed once, so that loops end. */
struct search {
    uintptr_t origin, start, end;
    struct path targets[MOST_TARGETS];
    size_t count, steps;
    bool is_incomplete;
};

static void add_target(struct search *search, struct path path, int32_t distance)
{
    path.at = (int32_t)((uint32_t)path.at + (uint32_t)distance);
    for (size_t i = 0; i < search->count; i++)
        if (search->targets[i].at == path.at && search->targets[i].popped_words == path.popped_words)
            return;
    if (search->count < MOST_TARGETS)
        search->targets[search->count++] = path;
    else
        search->is_incomplete = true;
}

/* False if the instruction sets the stack pointer in a way that we do not follow, as with a frame pointer. */
static bool follow_stack(struct path *path, struct hs_instruction next)
{
    if ((next.opcode & ~7) == 0x58) {
        if (++path->popped_words > 0 && next.in_opcode == HS_RBP)
            path->frame_pointer_word = path->popped_words;
    } else if ((next.opcode & ~7) == 0x50 || next.opcode == 0x68 || next.opcode == 0x6a ||
               (next.opcode == 0xff && next.field == PUSH)) {
        path->popped_words--;
    } else if ((next.opcode == 0x81 || next.opcode == 0x83) && next.operand == HS_RSP) {
        int32_t words = path->popped_words + next.immediate / HS_WORD * (next.field == ADD ? 1 : -1);
        path->popped_words = (int16_t)words;
        return (next.field == ADD || next.field == SUBTRACT) && words == path->popped_words;
    } else if (next.opcode == 0x89 || next.opcode == 0x01 || next.opcode == 0x29) {
        return next.operand != HS_RSP;
    } else if (next.opcode == 0x8b || next.opcode == 0x8d) {
        return next.field != HS_RSP;
    }
    return next.opcode != 0xc9;
}

/* True at a return. After a call that never returns, a path runs on into another function. That shows at its first
 * call or its return, where the stack is out of alignment by a word. */
static bool follow(struct search *search, struct path *path)
{
    for (;;) {
        uintptr_t address = search->origin + (uintptr_t)(intptr_t)path->at;
        if (address < search->start || address + LONGEST_READ > search->end || ++search->steps > MOST_STEPS)
            break;
        struct hs_instruction next = hs_instruction_at((const uint8_t *)address);
        path->at += next.length;
        if (next.length == 0 || !follow_stack(path, next) || (next.opcode == 0xff && next.field == JUMP))
            break;
        bool calls = next.opcode == 0xe8 || (next.opcode == 0xff && next.field == CALL);
        if (calls && path->popped_words * HS_WORD % CALL_ALIGNMENT != 0)
            return false;
        if (next.opcode == 0xc3)
            return path->popped_words > 0 && (path->popped_words + 1) * HS_WORD % CALL_ALIGNMENT == 0;
        bool jumps = next.opcode == 0xe9 || next.opcode == 0xeb;
        if (hs_is_jump(next))
            add_target(search, *path, next.immediate);
        if (jumps || next.opcode == 0xf4 || next.opcode == 0xcc || next.opcode == (HS_TWO_BYTES | 0x0b))
            return false;
    }
    search->is_incomplete = true;
    return false;
}

struct hs_epilogue hs_epilogue_after(uintptr_t return_address, uintptr_t start, uintptr_t end)
{
    struct search search = {.origin = return_address, .start = start, .end = end, .count = 1};
    for (size_t i = 0; i < search.count; i++) {
        struct path path = search.targets[i];
        if (!follow(&search, &path))
            continue;
        int32_t bytes = (path.popped_words + 1) * HS_WORD;
        int32_t saved = path.frame_pointer_word ? (path.frame_pointer_word - 1) * HS_WORD - bytes : 0;
        return (struct hs_epilogue){HS_EPILOGUE_FOUND, bytes, -HS_WORD, saved};
    }
    return (struct hs_epilogue){.outcome = search.is_incomplete ? HS_EPILOGUE_UNKNOWN : HS_EPILOGUE_NEVER_RETURNS};
}
