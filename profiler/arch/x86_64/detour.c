/* A patched function jumps to its hook, through its island if the hook is beyond the reach of a 32-bit jump. The island
 * also holds the displaced instructions, followed by a jump back. No return address ever points into an island. */
#include <string.h>
#include <sys/mman.h>

#include "profiler/arch/cpu.h"

enum { JUMP = 0xe9, SHORT_JUMP = 0xeb, ESCAPE = 0x0f, SHORT_BRANCH = 0x70, BRANCH = 0x80, THREAD_SEGMENT = 0x64 };
enum { CALL = 0xe8 };
enum { JUMP_BYTES = HS_DETOUR_BYTES, FAR_JUMP_BYTES = 14 };

struct instruction {
    unsigned size;     /* 0 if unknown */
    unsigned relative; /* offset of a 32-bit distance from the instruction's end, or 0 */
};

/* `at` is the offset of the ModRM byte. */
static struct instruction with_operands(const uint8_t *code, unsigned at, unsigned immediate)
{
    unsigned mode = code[at] >> 6, base = code[at] & 7, size = at + 1 + immediate;
    if (mode == 0 && base == 5)
        return (struct instruction){size + 4, at + 1};
    if (mode != 3 && base == 4)
        size += mode == 0 && (code[at + 1] & 7) == 5 ? 5 : 1;
    return (struct instruction){size + (mode == 1 ? 1 : mode == 2 ? 4 : 0), 0};
}

/* Knows what compilers put at the start of a function, but for short jumps. */
static struct instruction decode(const uint8_t *code)
{
    static const uint8_t end_branch[] = {0xf3, 0x0f, 0x1e, 0xfa};
    static const uint8_t two_operands[] = {0x01, 0x03, 0x09, 0x21, 0x29, 0x2b, 0x31, 0x33,
                                           0x39, 0x3b, 0x63, 0x84, 0x85, 0x89, 0x8b, 0x8d};
    if (memcmp(code, end_branch, sizeof end_branch) == 0)
        return (struct instruction){sizeof end_branch, 0};
    if (code[0] == JUMP)
        return (struct instruction){JUMP_BYTES, 1};
    if (code[0] == ESCAPE && (code[1] & 0xf0) == BRANCH)
        return (struct instruction){JUMP_BYTES + 1, 2};
    unsigned at = code[0] == THREAD_SEGMENT;
    uint8_t extension = (code[at] & 0xf0) == 0x40 ? code[at++] : 0; /* REX */
    uint8_t operation = code[at++];
    if (operation == ESCAPE) { /* imul, movzx or a nop */
        bool is_known = code[at] == 0xaf || code[at] == 0xb6 || code[at] == 0xb7 || code[at] == 0x1f;
        return is_known ? with_operands(code, at + 1, 0) : (struct instruction){0};
    }
    if (operation == 0xf6 || operation == 0xf7) /* test with a constant, or mul and its kin */
        return with_operands(code, at, code[at] & 0x30 ? 0 : operation == 0xf6 ? 1 : 4);
    if (operation == 0xff && (code[at] & 0x38) == 0x20) /* an indirect jump */
        return with_operands(code, at, 0);
    if ((operation & 0xf8) == 0x50 || operation == 0x90) /* push or nop */
        return (struct instruction){at, 0};
    if ((operation & 0xf8) == 0xb8) /* mov of a constant */
        return (struct instruction){at + (extension & 8 ? 8 : 4), 0};
    if (operation == 0x80 || operation == 0x83 || operation == 0xc1) /* arithmetic or a shift, with a small constant */
        return with_operands(code, at, 1);
    if (operation == 0x81 || (operation == 0xc7 && (code[at] & 0x38) == 0)) /* arithmetic or mov, with a large one */
        return with_operands(code, at, 4);
    return memchr(two_operands, operation, sizeof two_operands) ? with_operands(code, at, 0) : (struct instruction){0};
}

/* Bytes that are being written, and will run at another address. */
struct draft {
    uint8_t *next;
    uintptr_t bias; /* that address less their own */
};

/* Fills in a distance from the end of what was written. */
static bool write_distance(const struct draft *draft, uint8_t *place, uintptr_t to)
{
    intptr_t distance = (intptr_t)(to - ((uintptr_t)draft->next + draft->bias));
    int32_t narrow = (int32_t)distance;
    memcpy(place, &narrow, sizeof narrow);
    return narrow == distance;
}

static bool write_jump(struct draft *draft, uintptr_t to)
{
    uint8_t *place = draft->next;
    place[0] = JUMP;
    draft->next += JUMP_BYTES;
    return write_distance(draft, place + 1, to);
}

static uintptr_t target_of(const uint8_t *end, const uint8_t *place)
{
    int32_t distance;
    memcpy(&distance, place, sizeof distance);
    return (uintptr_t)end + (uintptr_t)(intptr_t)distance;
}

/* This instruction does nothing where there is none. */
static bool has_shadow_stack(void)
{
    uintptr_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(pointer)); /* rdsspq %rax */
    return pointer;
}

/* The callee returns to the function itself, which has unwind tables. A shadow stack would take that for an attack. */
static bool move_call(struct draft *draft, const uint8_t *end)
{
    static const uint8_t push[] = {0x68}, store_high_half[] = {0xc7, 0x44, 0x24, 0x04};
    uint32_t low = (uint32_t)(uintptr_t)end, high = (uint32_t)((uintptr_t)end >> 32);
    draft->next = mempcpy(mempcpy(draft->next, push, sizeof push), &low, sizeof low);
    draft->next = mempcpy(mempcpy(draft->next, store_high_half, sizeof store_high_half), &high, sizeof high);
    return !has_shadow_stack() && write_jump(draft, target_of(end, end - sizeof low));
}

static bool is_short_jump(uint8_t operation)
{
    return operation == SHORT_JUMP || (operation & 0xf0) == SHORT_BRANCH;
}

/* Moves one instruction, widening a short jump, and advances both places. */
static bool move_instruction(const uint8_t **from, struct draft *draft, const uint8_t *function)
{
    const uint8_t *code = *from;
    uint8_t *copy = draft->next;
    uintptr_t target;
    struct instruction instruction = decode(code);
    if (code[0] == CALL)
        return move_call(draft, *from += JUMP_BYTES);
    if (is_short_jump(code[0])) {
        *from += 2;
        target = (uintptr_t)(*from + (int8_t)code[1]);
        copy[0] = code[0] == SHORT_JUMP ? JUMP : ESCAPE;
        copy[1] = BRANCH | (code[0] & 0x0f);
        instruction = decode(copy);
    } else {
        *from += instruction.size;
        memcpy(copy, code, instruction.size);
        target = target_of(*from, code + instruction.relative);
    }
    draft->next += instruction.size;
    if (!instruction.relative)
        return instruction.size > 0;
    return target - (uintptr_t)function >= JUMP_BYTES && write_distance(draft, copy + instruction.relative, target);
}

/* Whether a loop may start at a displaced instruction other than the first. Any byte is taken for a jump that looks
 * like one. No loop starts at or before an instruction that builds the frame. */
static bool may_loop_back(const struct hs_detour *detour, const uint8_t *function, size_t size)
{
    size_t lowest = 1;
    for (size_t offset = 0; offset < JUMP_BYTES; offset++) {
        const uint8_t *code = function + offset;
        bool is_push = (code[*code == 0x41] & 0xf8) == 0x50;
        if (detour->moved[offset] && (is_push || (code[0] == 0x48 && (code[1] & 0xfd) == 0x81 && code[2] == 0xec)))
            lowest = offset + 1;
    }
    for (const uint8_t *code = function + JUMP_BYTES, *end = function + size; code + 2 <= end; code++) {
        uintptr_t target = is_short_jump(*code) ? (uintptr_t)(code + 2 + (int8_t)code[1]) : 0;
        if (code + JUMP_BYTES <= end && (*code == JUMP || (code[-1] == ESCAPE && (*code & 0xf0) == BRANCH)))
            target = target_of(code + JUMP_BYTES, code + 1);
        size_t offset = target - (uintptr_t)function;
        if (offset >= lowest && offset < JUMP_BYTES && detour->moved[offset])
            return true;
    }
    return false;
}

bool hs_detour_build(struct hs_detour *detour, uintptr_t island, const uint8_t *function, size_t size, void *hook)
{
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    memcpy(mempcpy(detour->island, jump_through_next_word, sizeof jump_through_next_word), &hook, sizeof hook);
    struct draft copy = {detour->island + FAR_JUMP_BYTES, island - (uintptr_t)detour->island};
    const uint8_t *from = function;
    while (from < function + JUMP_BYTES) {
        detour->moved[from - function] = (uint8_t)(copy.next - detour->island);
        if (!move_instruction(&from, &copy, function))
            return false;
    }
    if (from > function + size || !write_jump(&copy, (uintptr_t)from) || may_loop_back(detour, function, size))
        return false;
    struct draft direct = {detour->jump, (uintptr_t)function - (uintptr_t)detour->jump}, indirect = direct;
    detour->jump_size = JUMP_BYTES;
    return write_jump(&direct, (uintptr_t)hook) || write_jump(&indirect, island);
}

int hs_program_code_protection(void)
{
    return PROT_READ | PROT_EXEC;
}
