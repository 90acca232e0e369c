#include "profiler/arch/epilogue.h"

#include <string.h>

#include "profiler/arch/cpu.h"

enum { LONGEST_READ = 24, MOST_STEPS = 4096, MOST_TARGETS = 48, CALL_ALIGNMENT = 16 };
enum { RSP = 4, RBP = 5, REX_R = 4, REX_B = 1, TWO_BYTES = 0x100 };

/* What follows each opcode: m a ModRM operand; b and z an immediate of 8 bits and of the operand's size; B and
 * Z both; v an immediate of up to 64 bits; t as m, with an immediate for `test`; p marks a prefix and ? the unknown. */
static const char shapes[] = "mmmmbz??mmmmbz?? mmmmbz??mmmmbz?? mmmmbzp?mmmmbzp? mmmmbzp?mmmmbzp? "
                             "pppppppppppppppp ................ ???mppppzZbB???? bbbbbbbbbbbbbbbb "
                             "BZ?Bmmmmmmmmmmm? ..........?.??.. ????....bz...... bbbbbbbbvvvvvvvv "
                             "BB?.??BZ?.??.??? mmmm????mmmmmmmm ????????zz?b???? p?pp..tt..??..mm "
                             "?????.?????.???? mmmmmmmmmmmmmmmm ????????mmmmmmmm ???????????????? "
                             "mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm BBBBmmm???????mm "
                             "zzzzzzzzzzzzzzzz mmmmmmmmmmmmmmmm ???mBm?????mBmmm mm?m??mmm?Bmmmmm "
                             "mmBmBBBm........ mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmm?";

/* What the field of ModRM adds to the opcodes 0x81 and 0x83, and to 0xff. */
enum { ADD = 0, SUBTRACT = 5, CALL = 2, JUMP = 4, PUSH = 6 };

struct instruction {
    uint16_t opcode;
    uint8_t length;    /* 0 if it is unknown */
    uint8_t in_opcode; /* the register of a push or a pop */
    uint8_t field;     /* the register in ModRM, or more of the opcode */
    int8_t operand;    /* the register that ModRM's operand is, or -1 for memory */
    int32_t immediate;
};

static const uint8_t *read_operand(const uint8_t *code, uint8_t rex, struct instruction *instruction)
{
    uint8_t mode = *code >> 6, base = *code & 7;
    instruction->field = (*code++ >> 3 & 7) | (rex & REX_R ? 8 : 0);
    if (mode == 3)
        instruction->operand = (int8_t)(base | (rex & REX_B ? 8 : 0));
    else if (base == RSP)
        base = *code++ & 7;
    return code + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == RBP) ? 4 : 0);
}

static char shape_of(unsigned opcode)
{
    return shapes[opcode + opcode / 16];
}

static struct instruction decode(const uint8_t *start)
{
    const uint8_t *code = start;
    uint8_t rex = 0;
    size_t wide = 4, immediate_bytes = 0;
    for (; shape_of(*code) == 'p' && code < start + 8; code++) {
        rex = (*code & 0xf0) == 0x40 ? *code : 0;
        wide = *code == 0x66 ? 2 : wide;
    }
    struct instruction instruction = {.opcode = *code++, .operand = -1};
    if (instruction.opcode == 0x0f)
        instruction.opcode = TWO_BYTES | *code++;
    instruction.in_opcode = (instruction.opcode & 7) | (rex & REX_B ? 8 : 0);
    char shape = shape_of(instruction.opcode);
    if (shape == '?' || shape == 'p')
        return instruction;
    if (strchr("mBZt", shape))
        code = read_operand(code, rex, &instruction);
    if (shape == 't' && instruction.field == 0)
        shape = instruction.opcode & 1 ? 'z' : 'b';
    if (shape == 'b' || shape == 'B') {
        immediate_bytes = 1;
        instruction.immediate = (int8_t)*code; // NOLINT(bugprone-signed-char-misuse): it is signed
    } else if (shape == 'z' || shape == 'Z' || shape == 'v') {
        immediate_bytes = rex & 8 ? (shape == 'v' ? 8 : 4) : wide;
        memcpy(&instruction.immediate, code, sizeof instruction.immediate);
    }
    instruction.length = (uint8_t)(code + immediate_bytes - start);
    return instruction;
}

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
static bool follow_stack(struct path *path, struct instruction next)
{
    if ((next.opcode & ~7) == 0x58) {
        if (++path->popped_words > 0 && next.in_opcode == RBP)
            path->frame_pointer_word = path->popped_words;
    } else if ((next.opcode & ~7) == 0x50 || next.opcode == 0x68 || next.opcode == 0x6a ||
               (next.opcode == 0xff && next.field == PUSH)) {
        path->popped_words--;
    } else if ((next.opcode == 0x81 || next.opcode == 0x83) && next.operand == RSP) {
        int32_t words = path->popped_words + next.immediate / HS_WORD * (next.field == ADD ? 1 : -1);
        path->popped_words = (int16_t)words;
        return (next.field == ADD || next.field == SUBTRACT) && words == path->popped_words;
    } else if (next.opcode == 0x89 || next.opcode == 0x01 || next.opcode == 0x29) {
        return next.operand != RSP;
    } else if (next.opcode == 0x8b || next.opcode == 0x8d) {
        return next.field != RSP;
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
        struct instruction next = decode((const uint8_t *)address);
        path->at += next.length;
        if (next.length == 0 || !follow_stack(path, next) || (next.opcode == 0xff && next.field == JUMP))
            break;
        bool calls = next.opcode == 0xe8 || (next.opcode == 0xff && next.field == CALL);
        if (calls && path->popped_words * HS_WORD % CALL_ALIGNMENT != 0)
            return false;
        if (next.opcode == 0xc3)
            return path->popped_words > 0 && (path->popped_words + 1) * HS_WORD % CALL_ALIGNMENT == 0;
        bool jumps = next.opcode == 0xe9 || next.opcode == 0xeb;
        if (jumps || (next.opcode & ~15) == 0x70 || (next.opcode & ~15) == (TWO_BYTES | 0x80))
            add_target(search, *path, next.immediate);
        if (jumps || next.opcode == 0xf4 || next.opcode == 0xcc || next.opcode == (TWO_BYTES | 0x0b))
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
