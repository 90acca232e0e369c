/* A patched function jumps to its island, a page within reach of a 32-bit jump, and from there to the hook. The island
 * also holds the displaced instructions, followed by a jump back. None of them is a call, so no return address ever
 * points into an island. */
#include <string.h>
#include <sys/mman.h>

#include "profiler/arch/cpu.h"

enum { JUMP = 0xe9, SHORT_JUMP = 0xeb, ESCAPE = 0x0f, SHORT_BRANCH = 0x70, BRANCH = 0x80, THREAD_SEGMENT = 0x64 };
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
    static const uint8_t two_operands[] = {0x01, 0x29, 0x31, 0x39, 0x3b, 0x63, 0x85, 0x89, 0x8b, 0x8d};
    if (memcmp(code, end_branch, sizeof end_branch) == 0)
        return (struct instruction){sizeof end_branch, 0};
    if (code[0] == JUMP)
        return (struct instruction){JUMP_BYTES, 1};
    if (code[0] == ESCAPE && (code[1] & 0xf0) == BRANCH)
        return (struct instruction){JUMP_BYTES + 1, 2};
    unsigned at = code[0] == THREAD_SEGMENT;
    uint8_t extension = (code[at] & 0xf0) == 0x40 ? code[at++] : 0; /* REX */
    uint8_t operation = code[at++];
    if ((operation & 0xf8) == 0x50) /* push */
        return (struct instruction){at, 0};
    if ((operation & 0xf8) == 0xb8) /* mov of a constant */
        return (struct instruction){at + (extension & 8 ? 8 : 4), 0};
    if (operation == 0x80 || operation == 0x83 || operation == 0xc1) /* arithmetic or a shift, with a small constant */
        return with_operands(code, at, 1);
    if (operation == 0x81 || (operation == 0xc7 && (code[at] & 0x38) == 0)) /* arithmetic or mov, with a large one */
        return with_operands(code, at, 4);
    return memchr(two_operands, operation, sizeof two_operands) ? with_operands(code, at, 0) : (struct instruction){0};
}

static bool write_distance(uint8_t *place, const uint8_t *from, const uint8_t *to)
{
    intptr_t distance = (intptr_t)to - (intptr_t)from;
    int32_t narrow = (int32_t)distance;
    memcpy(place, &narrow, sizeof narrow);
    return narrow == distance;
}

static bool write_jump(uint8_t *place, const uint8_t *to)
{
    place[0] = JUMP;
    return write_distance(place + 1, place + JUMP_BYTES, to);
}

/* Moves one instruction, widening a short jump, and advances both places. */
static bool move_instruction(const uint8_t **from, uint8_t **to, const uint8_t *function)
{
    const uint8_t *code = *from, *target;
    uint8_t *copy = *to;
    struct instruction instruction = decode(code);
    if (code[0] == SHORT_JUMP || (code[0] & 0xf0) == SHORT_BRANCH) {
        *from += 2;
        target = *from + (int8_t)code[1];
        copy[0] = code[0] == SHORT_JUMP ? JUMP : ESCAPE;
        copy[1] = BRANCH | (code[0] & 0x0f);
        instruction = decode(copy);
    } else {
        int32_t distance;
        *from += instruction.size;
        memcpy(copy, code, instruction.size);
        memcpy(&distance, code + instruction.relative, sizeof distance);
        target = *from + distance;
    }
    *to += instruction.size;
    if (!instruction.relative)
        return instruction.size > 0;
    return (uintptr_t)target - (uintptr_t)function >= JUMP_BYTES &&
           write_distance(copy + instruction.relative, *to, target);
}

void *hs_detour_build(uint8_t *island, const uint8_t *function, size_t size, void *hook)
{
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    memcpy(mempcpy(island, jump_through_next_word, sizeof jump_through_next_word), &hook, sizeof hook);
    const uint8_t *from = function;
    uint8_t *to = island + FAR_JUMP_BYTES;
    while (from < function + JUMP_BYTES)
        if (!move_instruction(&from, &to, function))
            return NULL;
    return from <= function + size && write_jump(to, from) ? island + FAR_JUMP_BYTES : NULL;
}

void hs_detour_install(uint8_t *function, const uint8_t *island)
{
    write_jump(function, island);
}

int hs_program_code_protection(void)
{
    return PROT_READ | PROT_EXEC;
}
