#include "profiler/runtime/erlang/vm.h"

#include "profiler/os/program.h"

struct hs_erlang_vm hs_erlang_vm;

#define ROW(name) {#name, &hs_erlang_vm.name},

static const struct symbol {
    const char *name;
    struct hs_range *range;
} symbols[] = {HS_ERLANG_SYMBOLS(ROW)};

static void visit(const char *name, uint8_t *start, size_t size)
{
    for (const struct symbol *symbol = symbols; symbol < symbols + HS_COUNT(symbols); symbol++)
        if (!symbol->range->low && strcmp(name, symbol->name) == 0)
            *symbol->range = (struct hs_range){(uintptr_t)start, (uintptr_t)start + size};
}

bool hs_erlang_find_symbols(void)
{
    for (const struct symbol *symbol = symbols; symbol < symbols + HS_COUNT(symbols); symbol++)
        *symbol->range = hs_script_symbol(hs_objects_next(NULL), symbol->name);
    return hs_erlang_vm.erts_allctrs.low || hs_program_symbols("er", visit);
}

bool hs_erlang_has_frame_symbols(void)
{
    for (const struct symbol *symbol = symbols; symbol < symbols + HS_COUNT(symbols); symbol++)
        if (!symbol->range->low && symbol->range > &hs_erlang_vm.erts_jit_asm_dump)
            return false;
    return !HS_ERLANG_HAS_NATIVE_STACK || hs_erlang_vm.erts_frame_layout.low;
}

bool hs_erlang_is_vm_code(uintptr_t address)
{
    return hs_segment_at(hs_object_segments(hs_objects_next(NULL)), PT_LOAD, address);
}
