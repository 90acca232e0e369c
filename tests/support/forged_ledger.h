/* A small, valid ledger for tests to change. Its process held blocks 1 and 2 at its peak, has freed block 1, and has
 * since allocated block 3 and mapped block 4. */
#ifndef TESTS_FORGED_LEDGER_H
#define TESTS_FORGED_LEDGER_H

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "profiler/ledger/layout.h"

enum { FORGED_STACK = HS_FIRST_FREE_CELL, FORGED_LINK, FORGED_MAPPING_STACK, FORGED_MAPPING_LINK, FORGED_CELLS };
enum { FORGED_SAMPLES = 64, FORGED_PROGRAM = 1, FORGED_SCRIPT = 16 };

struct forged_ledger {
    struct hs_ledger_header header;
    char text[64];
    struct hs_ledger_module modules[2];
    union hs_ledger_cell cells[FORGED_CELLS];
    struct hs_ledger_sample samples[FORGED_SAMPLES];
};

#define FORGED_REGION(field) \
    { \
        offsetof(struct forged_ledger, field), sizeof ledger->field, sizeof ledger->field \
    }

/* Makes the checks fit again after the frames of a stack were changed. */
static inline void seal_stack(struct forged_ledger *ledger, uint32_t cell)
{
    struct hs_ledger_stack *stack = &ledger->cells[cell].stack;
    stack->depth = stack->depth > HS_CELL_FRAMES ? HS_CELL_FRAMES : stack->depth;
    stack->check = hs_stack_check(ledger->cells[cell + 1].link.frames, stack->depth, stack->heap, stack->label);
    for (size_t i = 0; i < FORGED_SAMPLES; i++)
        if (ledger->samples[i].stack == cell)
            ledger->samples[i].stack_check = stack->check;
}

static inline void forge_stack(struct forged_ledger *ledger, uint32_t cell, uint8_t heap, uint64_t bytes)
{
    ledger->cells[cell].stack = (struct hs_ledger_stack){
        .kind = HS_CELL_STACK, .heap = heap, .depth = 3, .next = cell + 1, .allocated_bytes = bytes};
    ledger->cells[cell + 1].link = (struct hs_ledger_link){
        .kind = HS_CELL_LINK,
        .frames = {UINT64_C(1) << 48 | 0x401001, (uint64_t)HS_FRAME_SCRIPT << 48 | FORGED_SCRIPT << 24 | 7, 0x7001}};
    seal_stack(ledger, cell);
}

static inline void forge_ledger(struct forged_ledger *ledger)
{
    *ledger = (struct forged_ledger){
        .header = {.magic = HS_LEDGER_MAGIC,
                   .version = HS_LEDGER_VERSION,
                   .id = 0xabc,
                   .pid = 42,
                   .start_realtime = 1800000000 * HS_SECOND,
                   .settings = {.sample_bytes = 1000, .every = HS_SECOND, .keep_bytes = 1 << 20},
                   .program = FORGED_PROGRAM,
                   .regions = {FORGED_REGION(text), FORGED_REGION(modules), FORGED_REGION(cells),
                               FORGED_REGION(samples)},
                   .serial = 4,
                   .live_bytes = {3000, 8192},
                   .marks = {{.serial = 2, .time = 5, .value = 52000}, {.serial = 4, .time = 9, .value = 8192}}},
        .text = "\0/absent/server\0grow\ncache.rb",
        .modules = {[1] = {.start = 0x400000, .end = 0x500000, .bias = 0x400000, .path = FORGED_PROGRAM}},
        .samples =
            {{0},
             {.serial = 1, .death = 2, .size = 50000, .weight = 50000, .stack = FORGED_STACK},
             {.serial = 2, .hidden_address = ~UINT64_C(0x1230), .size = 800, .weight = 2000, .stack = FORGED_STACK},
             {.serial = 3, .size = 10, .weight = 1000, .stack = FORGED_STACK},
             {.serial = 4, .size = 8192, .weight = 8192, .stack = FORGED_MAPPING_STACK}},
    };
    forge_stack(ledger, FORGED_STACK, HS_HEAP_MALLOC, 53000);
    forge_stack(ledger, FORGED_MAPPING_STACK, HS_HEAP_MMAP, 8192);
}

/* A descriptor of a file with its first `size` bytes. */
static inline int store_ledger(const struct forged_ledger *ledger, size_t size)
{
    int file = memfd_create("ledger", MFD_CLOEXEC);
    if (write(file, ledger, size) != (ssize_t)size)
        abort();
    return file;
}

#endif
