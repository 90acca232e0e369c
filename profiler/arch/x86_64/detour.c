/* A patched function jumps to its hook, or if that is out of reach, through the hook's address in its island. The
 * island also holds the displaced instructions, followed by a jump back. No return address ever points into it. */
#include <string.h>
#include <sys/mman.h>

#include "profiler/arch/cpu.h"
#include "profiler/arch/x86_64/decode.h"

enum { JUMP = 0xe9, SHORT_JUMP = 0xeb, ESCAPE = 0x0f, BRANCH = 0x80, CALL = 0xe8, INDIRECT = 0xff };
enum { INDIRECT_CALL = 2, SYSTEM_CALL = HS_TWO_BYTES | 0x05 };
enum { JUMP_BYTES = 5, INDIRECT_JUMP_BYTES = HS_DETOUR_BYTES };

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

static bool write_jump_through(struct draft *draft, uintptr_t pointer)
{
    static const uint8_t operation[] = {INDIRECT, 0x25};
    uint8_t *place = mempcpy(draft->next, operation, sizeof operation);
    draft->next += INDIRECT_JUMP_BYTES;
    return write_distance(draft, place, pointer);
}

/* This instruction does nothing where there is none. */
static bool has_shadow_stack(void)
{
    uintptr_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(pointer)); /* rdsspq %rax */
    return pointer;
}

/* The callee returns to the function itself, which has unwind tables. A shadow stack would take that for an attack. */
static bool move_call(struct draft *draft, const uint8_t *code, struct hs_instruction call)
{
    static const uint8_t push[] = {0x68}, store_high_half[] = {0xc7, 0x44, 0x24, 0x04};
    uintptr_t end = (uintptr_t)code + call.length, target = hs_instruction_target(code, call);
    uint32_t low = (uint32_t)end, high = (uint32_t)(end >> 32);
    draft->next = mempcpy(mempcpy(draft->next, push, sizeof push), &low, sizeof low);
    draft->next = mempcpy(mempcpy(draft->next, store_high_half, sizeof store_high_half), &high, sizeof high);
    return !has_shadow_stack() && (call.opcode == CALL ? write_jump : write_jump_through)(draft, target);
}

/* Copies an instruction that is no call, and widens a short jump. */
static bool move_instruction(struct draft *draft, const uint8_t *code, struct hs_instruction instruction)
{
    uint8_t *copy = draft->next;
    uintptr_t target = hs_instruction_target(code, instruction);
    if (!hs_is_short_jump(instruction)) {
        draft->next = mempcpy(copy, code, instruction.length);
        return !instruction.distance || write_distance(draft, copy + instruction.distance, target);
    }
    if (instruction.opcode == SHORT_JUMP)
        return write_jump(draft, target);
    copy[0] = ESCAPE;
    copy[1] = BRANCH | (instruction.opcode & 0x0f);
    draft->next += JUMP_BYTES + 1;
    return write_distance(draft, copy + 2, target);
}

/* Whether the function jumps into the middle of its first `patched` bytes, as far as it can be decoded. */
static bool jumps_into(const uint8_t *function, size_t size, size_t patched)
{
    struct hs_instruction instruction;
    for (const uint8_t *code = function; code < function + size && (instruction = hs_instruction_at(code)).length;
         code += instruction.length) {
        size_t offset = hs_instruction_target(code, instruction) - (uintptr_t)function;
        if (hs_is_jump(instruction) && offset < patched && (offset > 0 || code < function + patched))
            return true;
    }
    return false;
}

/* Builds the island for the jump that the detour has. It starts with a jump through the word that follows. */
static bool build_island(struct hs_detour *detour, uintptr_t island, const uint8_t *function, size_t size, void *hook)
{
    struct draft copy = {detour->island, island - (uintptr_t)detour->island};
    write_jump_through(&copy, island + INDIRECT_JUMP_BYTES);
    copy.next = mempcpy(copy.next, &hook, sizeof hook);
    memset(detour->moved, 0, sizeof detour->moved);
    const uint8_t *from = function;
    while (from < function + detour->jump_size) {
        struct hs_instruction instruction = hs_instruction_at(from);
        bool is_call =
            instruction.opcode == CALL || (instruction.opcode == INDIRECT && instruction.field % 8 == INDIRECT_CALL);
        detour->moved[from - function] = (uint8_t)(copy.next - detour->island);
        /* A thread may be waiting to come back to what follows a call or a system call. */
        if (instruction.length == 0 || instruction.opcode == SYSTEM_CALL ||
            (is_call && (!instruction.distance || from + instruction.length < function + detour->jump_size)) ||
            !(is_call ? move_call : move_instruction)(&copy, from, instruction))
            return false;
        from += instruction.length;
    }
    return from <= function + size && write_jump(&copy, (uintptr_t)from) &&
           !jumps_into(function, size, detour->jump_size);
}

/* Where the function has no room for the longer jump, it takes two. */
bool hs_detour_build(struct hs_detour *detour, uintptr_t island, const uint8_t *function, size_t size, void *hook)
{
    const uintptr_t bias = (uintptr_t)function - (uintptr_t)detour->jump;
    if (!write_jump(&(struct draft){detour->jump, bias}, (uintptr_t)hook)) {
        detour->jump_size = INDIRECT_JUMP_BYTES;
        if (write_jump_through(&(struct draft){detour->jump, bias}, island + INDIRECT_JUMP_BYTES) &&
            build_island(detour, island, function, size, hook))
            return true;
        if (!write_jump(&(struct draft){detour->jump, bias}, island))
            return false;
    }
    detour->jump_size = JUMP_BYTES;
    return build_island(detour, island, function, size, hook);
}

int hs_program_code_protection(void)
{
    return PROT_READ | PROT_EXEC;
}
