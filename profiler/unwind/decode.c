#include "profiler/unwind/decode.h"

/* DWARF's call frame instructions (DW_CFA_*). The first three hold an operand in their low six bits. */
enum {
    ADVANCE = 0x40,
    SAVED = 0x80,
    RESTORE = 0xc0,
    OPERAND = 0x3f,
    NOTHING = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2 = 0x03,
    ADVANCE_4 = 0x04,
    SAVED_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    IN_REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    BASE = 0x0c,
    BASE_REGISTER = 0x0d,
    BASE_OFFSET = 0x0e,
    BASE_EXPRESSION = 0x0f,
    SAVED_AT_EXPRESSION = 0x10,
    SAVED_SIGNED = 0x11,
    BASE_SIGNED = 0x12,
    BASE_OFFSET_SIGNED = 0x13,
    VALUE_OFFSET = 0x14,
    VALUE_OFFSET_SIGNED = 0x15,
    VALUE_EXPRESSION = 0x16,
    ARGUMENTS_SIZE = 0x2e,
};

/* The two operations (DW_OP_*) in the expressions that compilers write for a realigned stack. */
enum { FRAME_POINTER_PLUS = 0x70 + HS_DWARF_FRAME_POINTER, DEREFERENCE = 0x06 };

/* Places of a register that are not offsets from the base. */
enum { UNCHANGED = 0, NOWHERE = INT32_MAX, ELSEWHERE = INT32_MAX - 1 };
/* Bases that are not a register. */
enum { BASE_REALIGNED = -1, BASE_UNKNOWN = -2 };

enum { MOST_REMEMBERED = 4 };

struct state {
    int32_t base_register;
    int32_t base_offset;
    int32_t frame_pointer;
    int32_t return_address;
};

struct machine {
    const struct hs_description *description;
    uintptr_t location; /* between runs */
    struct state state, initial, remembered[MOST_REMEMBERED];
    unsigned remembered_count;
};

static void set_place(struct machine *machine, uint64_t column, int64_t place)
{
    if (column == HS_DWARF_FRAME_POINTER)
        machine->state.frame_pointer = (int32_t)place;
    else if (column == HS_DWARF_RETURN_ADDRESS)
        machine->state.return_address = (int32_t)place;
}

static void restore_place(struct machine *machine, uint64_t column)
{
    const struct state *initial = &machine->initial;
    set_place(machine, column, column == HS_DWARF_FRAME_POINTER ? initial->frame_pointer : initial->return_address);
}

static void set_base_from_expression(struct state *state, struct hs_reader *reader)
{
    struct hs_reader expression = hs_read_part(reader, hs_read_unsigned(reader));
    bool known = hs_read_fixed(&expression, 1) == FRAME_POINTER_PLUS;
    state->base_offset = (int32_t)hs_read_signed(&expression);
    known = known && hs_read_fixed(&expression, 1) == DEREFERENCE && expression.at == expression.end;
    state->base_register = known ? BASE_REALIGNED : BASE_UNKNOWN;
}

static int64_t scaled(const struct machine *machine, uint64_t value)
{
    return (int64_t)(value * (uint64_t)machine->description->data_factor);
}

/* The instructions whose first operand is a register's column. */
static bool place_register(struct machine *machine, uint8_t instruction, struct hs_reader *reader)
{
    uint64_t column = hs_read_unsigned(reader);
    int64_t place = ELSEWHERE;
    switch (instruction) {
    case SAVED_EXTENDED:
    case SAVED_SIGNED:
        place = scaled(machine, hs_read_varying(reader, instruction == SAVED_SIGNED));
        break;
    case RESTORE_EXTENDED:
        restore_place(machine, column);
        return true;
    case UNDEFINED:
        place = NOWHERE;
        break;
    case SAME_VALUE:
        place = UNCHANGED;
        break;
    case IN_REGISTER:
    case VALUE_OFFSET:
    case VALUE_OFFSET_SIGNED:
        hs_read_unsigned(reader);
        break;
    case SAVED_AT_EXPRESSION:
    case VALUE_EXPRESSION:
        hs_read_part(reader, hs_read_unsigned(reader));
        break;
    default:
        return false;
    }
    set_place(machine, column, place);
    return true;
}

static HS_NOINLINE bool run_rare(struct machine *machine, uint8_t instruction, struct hs_reader *reader)
{
    struct state *state = &machine->state;
    switch (instruction) {
    case BASE:
    case BASE_SIGNED:
        state->base_register = (int32_t)hs_read_unsigned(reader);
        /* fall through */
    case BASE_OFFSET_SIGNED:
        state->base_offset = (int32_t)(instruction >= BASE_SIGNED ? scaled(machine, hs_read_varying(reader, true))
                                                                  : (int64_t)hs_read_unsigned(reader));
        return true;
    case BASE_REGISTER:
        state->base_register = (int32_t)hs_read_unsigned(reader);
        return true;
    case BASE_EXPRESSION:
        set_base_from_expression(state, reader);
        return true;
    case REMEMBER_STATE:
        if (machine->remembered_count == MOST_REMEMBERED)
            return false;
        machine->remembered[machine->remembered_count++] = *state;
        return true;
    case RESTORE_STATE:
        if (machine->remembered_count == 0)
            return false;
        *state = machine->remembered[--machine->remembered_count];
        return true;
    case ARGUMENTS_SIZE:
        hs_read_unsigned(reader);
        return true;
    default:
        return instruction == NOTHING || hs_dwarf_may_skip(instruction) || place_register(machine, instruction, reader);
    }
}

/* A cold sample spends most of its time here, on advances and on the offsets of pushes and pops, so those come first.
 */
static bool run(struct machine *machine, struct hs_reader reader, uintptr_t address)
{
    uintptr_t location = machine->location, code_factor = machine->description->code_factor;
    while (reader.at < reader.end && location <= address) {
        uint8_t instruction = *reader.at++, operand = instruction & OPERAND;
        if (instruction - operand == ADVANCE) {
            location += operand * code_factor;
        } else if (instruction == BASE_OFFSET) {
            machine->state.base_offset = (int32_t)hs_read_unsigned(&reader);
        } else if (instruction >= RESTORE) {
            restore_place(machine, operand);
        } else if (instruction >= SAVED) {
            set_place(machine, operand, scaled(machine, hs_read_unsigned(&reader)));
        } else if (instruction == ADVANCE_1) {
            location += hs_read_fixed(&reader, 1) * code_factor;
        } else if (instruction == ADVANCE_2 || instruction == ADVANCE_4) {
            location +=
                (instruction == ADVANCE_2 ? hs_read_fixed(&reader, 2) : hs_read_fixed(&reader, 4)) * code_factor;
        } else {
            struct hs_reader rest = reader;
            if (!run_rare(machine, instruction, &rest))
                return false;
            reader = rest;
        }
    }
    machine->location = location;
    return !reader.failed;
}

static union hs_rule rule_for(struct state state)
{
    union hs_rule rule = {.bits = 0};
    rule.kind = state.return_address == NOWHERE ? HS_RULE_OUTERMOST : HS_RULE_UNSUPPORTED;
    bool is_on_stack_pointer = state.base_register == HS_DWARF_STACK_POINTER && state.base_offset >= HS_WORD;
    /* Tables do not say when an epilogue has popped the register; its place is then below the stack pointer. */
    if (is_on_stack_pointer && state.frame_pointer < -state.base_offset)
        state.frame_pointer = UNCHANGED;
    if (!hs_rule_pack(&rule, state.base_offset, state.return_address, state.frame_pointer))
        return rule;
    if (HS_HAS_LINK_REGISTER && state.return_address == UNCHANGED)
        rule.kind = state.base_register == HS_DWARF_STACK_POINTER && state.base_offset >= 0 ? HS_RULE_LEAF : rule.kind;
    else if (is_on_stack_pointer)
        rule.kind = state.return_address >= -state.base_offset ? HS_RULE_STACK_POINTER : rule.kind;
    else if (state.base_register == HS_DWARF_FRAME_POINTER)
        rule.kind = HS_RULE_FRAME_POINTER;
    else if (state.base_register == BASE_REALIGNED)
        rule.kind = HS_RULE_REALIGNED;
    return rule;
}

union hs_rule hs_decode(const struct hs_description *description, uintptr_t address)
{
    if (description->is_signal_frame)
        return (union hs_rule){.kind = HS_RULE_SIGNAL};
    struct machine machine = {
        .description = description, .location = description->start, .state = {.base_register = BASE_UNKNOWN}};
    bool understood = run(&machine, description->common_instructions, address);
    machine.initial = machine.state;
    if (!understood || !run(&machine, description->instructions, address))
        return (union hs_rule){.kind = HS_RULE_UNSUPPORTED};
    return rule_for(machine.state);
}
