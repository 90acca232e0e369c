/* Turns a function's unwind instructions into the one small rule that holds at an address. */
#ifndef HS_UNWIND_DECODE_H
#define HS_UNWIND_DECODE_H

#include "profiler/arch/cpu.h"
#include "profiler/unwind/tables.h"

/* How to find a frame's base, which is DWARF's CFA: the stack pointer that its caller had at the call. */
enum hs_rule_kind {
    HS_RULE_FIBER_START,       /* address 0, or one planted at the top of a new stack: no call came from there */
    HS_RULE_STACK_POINTER,     /* stack pointer + offset, with all that is saved lying between the two */
    HS_RULE_FRAME_POINTER,     /* frame pointer + offset */
    HS_RULE_OWN_STACK_POINTER, /* as those two, for frames of this library, which are left out */
    HS_RULE_OWN_FRAME_POINTER,
    HS_RULE_REALIGNED, /* the word at frame pointer + offset */
    HS_RULE_LEAF,      /* stack pointer + offset, with the return address still in the link register */
    HS_RULE_SIGNAL,
    HS_RULE_NO_TABLES, /* guess from the frame pointer */
    HS_RULE_GO,        /* no tables either, but Go keeps frame pointers, which lead on to a goroutine's own stack */
    HS_RULE_OUTERMOST,
    HS_RULE_UNSUPPORTED, /* a real frame, whose caller we cannot find */
    HS_RULE_NOT_CODE,
};

union hs_rule hs_decode(const struct hs_description *description, uintptr_t address);

#endif
