/* A patched function branches to its hook, through its island if the hook is out of reach. The island also holds the
 * displaced instructions, followed by a branch back. None of them is a call, so no return address ever points into an
 * island. */
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "profiler/arch/cpu.h"

enum { INSTRUCTION_BYTES = 4, SCRATCH_REGISTER = 16, REGISTER_MASK = 31, ADRP_PAGE = 4096 };

#define BRANCH 0x14000000u
#define BRANCH_TO_SCRATCH (0xd61f0000u | SCRATCH_REGISTER << 5)
#define LOAD_TWO_WORDS_ON 0x58000040u /* ldr xN, .+8 */
#define CALL_TARGET 0xd503245fu       /* bti c */

static intptr_t signed_field(uint32_t instruction, unsigned lowest, unsigned bits)
{
    return (int32_t)(instruction << (32 - lowest - bits)) >> (32 - bits);
}

/* With branch target identification, an indirect call must land on one of these: BTI, PACIASP or PACIBSP. */
static bool is_landing_pad(uint32_t instruction)
{
    return (instruction & 0xffffff3fu) == 0xd503241fu || instruction == 0xd503233fu || instruction == 0xd503237fu;
}

static size_t displaced_count(const uint32_t *function)
{
    return is_landing_pad(function[0]) ? 2 : 1;
}

/* Each of the next three gives the place after what it wrote, or NULL. What is written will run `bias` bytes on. */
static uint32_t *write_branch(uint32_t *place, uintptr_t bias, uintptr_t to)
{
    uintptr_t distance = to - ((uintptr_t)place + bias);
    *place = BRANCH | (uint32_t)(distance / INSTRUCTION_BYTES & 0x3ffffff);
    return distance + (1 << 27) < 1 << 28 ? place + 1 : NULL;
}

/* Loads a constant that lies two words on, past the instruction `next`. */
static uint32_t *write_load(uint32_t *place, uint32_t destination, uint32_t next, uintptr_t value)
{
    place[0] = LOAD_TWO_WORDS_ON | destination;
    place[1] = next;
    return mempcpy(place + 2, &value, sizeof value);
}

static uint32_t *move_instruction(uint32_t *to, uintptr_t bias, const uint32_t *from, const uint32_t *function)
{
    uint32_t instruction = *from;
    if ((instruction & 0x1f000000) == 0x10000000) { /* adr or adrp */
        uintptr_t distance = (uintptr_t)signed_field(instruction, 5, 19) * 4 + (instruction >> 29 & 3);
        uintptr_t address = instruction >> 31 ? ((uintptr_t)from & -(uintptr_t)ADRP_PAGE) + distance * ADRP_PAGE
                                              : (uintptr_t)from + distance;
        return write_load(to, instruction & REGISTER_MASK, BRANCH | 3, address);
    }
    bool is_call = instruction >> 26 == 0x25 || (instruction & 0xfee00000) == 0xd6200000;
    bool loads_literal = (instruction & 0x3b000000) == 0x18000000;
    if (is_call || loads_literal)
        return NULL;
    bool is_plain = instruction >> 26 == BRANCH >> 26, tests_bit = (instruction & 0x7e000000) == 0x36000000;
    bool is_conditional = tests_bit || (instruction & 0x7e000000) == 0x34000000 || instruction >> 24 == 0x54;
    if (!is_plain && !is_conditional) {
        *to = instruction;
        return to + 1;
    }
    unsigned lowest = is_plain ? 0 : 5, bits = is_plain ? 26 : tests_bit ? 14 : 19;
    const uint32_t *target = from + signed_field(instruction, lowest, bits);
    if (target >= function && target < function + displaced_count(function))
        return NULL;
    /* A condition cannot reach far, so it goes two words on, to a plain branch that is otherwise skipped. */
    if (is_conditional) {
        *to++ = (instruction & ~(((1u << bits) - 1) << lowest)) | 2 << lowest;
        *to++ = BRANCH | 2;
    }
    return write_branch(to, bias, (uintptr_t)target);
}

bool hs_detour_build(struct hs_detour *detour, uintptr_t island, const uint8_t *function, size_t size, void *hook)
{
    uint32_t words[HS_ISLAND_BYTES / INSTRUCTION_BYTES] = {0}, jump[] = {CALL_TARGET, 0};
    const uint32_t *code = (const uint32_t *)function;
    size_t count = displaced_count(code);
    uintptr_t bias = island - (uintptr_t)words, jump_bias = (uintptr_t)code - (uintptr_t)jump;
    uint32_t *to = write_load(words, SCRATCH_REGISTER, BRANCH_TO_SCRATCH, (uintptr_t)hook);
    if (count * INSTRUCTION_BYTES > size)
        return false;
    for (size_t i = 0; to && i < count; i++) {
        detour->moved[i * INSTRUCTION_BYTES] = (uint8_t)((to - words) * INSTRUCTION_BYTES);
        to = move_instruction(to, bias, code + i, code);
    }
    if (!to || !write_branch(to, bias, (uintptr_t)(code + count)) ||
        (!write_branch(jump + count - 1, jump_bias, (uintptr_t)hook) &&
         !write_branch(jump + count - 1, jump_bias, island)))
        return false;
    detour->jump_size = (uint8_t)(count * INSTRUCTION_BYTES);
    memcpy(detour->jump, jump, sizeof jump);
    memcpy(detour->island, words, sizeof words);
    return true;
}

/* Branch targets are guarded if the CPU can, and the program's note asks for it. The features are its first property.
 */
int hs_program_code_protection(void)
{
    enum { PROPERTY_TYPE = 4, PROPERTY_VALUE = 6 }; /* words of the note */
    const Elf64_Phdr *first = (const Elf64_Phdr *)getauxval(AT_PHDR), *end = first + getauxval(AT_PHNUM);
    for (const Elf64_Phdr *header = first; first->p_type == PT_PHDR && header < end; header++) {
        const uint32_t *note = (const uint32_t *)((uintptr_t)first - first->p_vaddr + header->p_vaddr);
        if (header->p_type == PT_GNU_PROPERTY && header->p_memsz > PROPERTY_VALUE * sizeof *note &&
            note[PROPERTY_TYPE] == GNU_PROPERTY_AARCH64_FEATURE_1_AND &&
            (note[PROPERTY_VALUE] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI) && (getauxval(AT_HWCAP2) & HWCAP2_BTI))
            return PROT_READ | PROT_EXEC | PROT_BTI;
    }
    return PROT_READ | PROT_EXEC;
}
