#include "profiler/attach/exports.h"

#include "profiler/hooks/entry_points.h"
#include "profiler/ledger/names.h"
#include "profiler/os/plan.h"
#include "profiler/os/text.h"

/* A function's own library calls it too, which a preloaded hook never sees: malloc maps its heap, and thrd_create
 * passes attributes that are no pointer. A gate lets those calls by. It ends in tail calls, and so leaves the return
 * address to the hook. */
typedef size_t any_function(HS_PARAMETERS);

struct gate {
    const char *name;
    any_function *entry, *hook, *original;
    uintptr_t library_start, library_size;
};

#define GATED(EACH) \
    EACH(munmap) \
    EACH(mremap) \
    EACH(mprotect) \
    EACH(pkey_mprotect) \
    EACH(mmap) \
    EACH(mmap64) \
    EACH(pthread_detach) \
    EACH(pthread_join) \
    EACH(pthread_tryjoin_np) \
    EACH(pthread_timedjoin_np) \
    EACH(pthread_clockjoin_np) \
    EACH(thrd_detach) \
    EACH(thrd_join) \
    EACH(pthread_create) \
    EACH(thrd_create) \
    EACH(setrlimit) \
    EACH(setrlimit64) \
    EACH(prlimit) \
    EACH(prlimit64)

#define DEFINE_GATE(function) \
    static any_function enter_##function; \
    static struct gate gate_##function = {.name = #function, .entry = enter_##function}; \
    static size_t enter_##function(HS_PARAMETERS) \
    { \
        const struct gate *gate = &gate_##function; \
        bool is_own = (uintptr_t)__builtin_return_address(0) - gate->library_start < gate->library_size; \
        return (is_own ? gate->original : gate->hook)(HS_ARGUMENTS); \
    }
#define GATE_ADDRESS(function) &gate_##function,

GATED(DEFINE_GATE)

static bool plan_directly(const char *name)
{
    return hs_plan_symbol(hs_objects_next_defining(name), name, hs_object_symbol(hs_objects_self(), name), NULL);
}

static bool plan_gate(struct gate *gate)
{
    const struct link_map *library = hs_objects_next_defining(gate->name);
    struct hs_segments segments = hs_object_segments(library);
    const Elf64_Phdr *code = hs_segment_at(segments, PT_LOAD, (uintptr_t)hs_object_symbol(library, gate->name));
    if (!code)
        return !hs_object_definition(library, gate->name);
    gate->library_start = segments.bias + code->p_vaddr;
    gate->library_size = code->p_memsz;
    gate->hook = hs_object_symbol(hs_objects_self(), gate->name);
    return hs_plan_symbol(library, gate->name, gate->entry, (void **)&gate->original);
}

/* reallocarray goes on to realloc. */
bool hs_attach_plan_allocator(void)
{
    static const char *const names[] = {"free",          "realloc",  "malloc", "calloc", "posix_memalign",
                                        "aligned_alloc", "memalign", "valloc", "pvalloc"};
    for (size_t i = 0; i < HS_COUNT(names); i++) {
        if (!plan_directly(names[i])) {
            HS_COMPLAIN("cannot write a jump over the start of ", names[i], " in ",
                        hs_objects_next_defining(names[i])->l_name);
            return false;
        }
    }
    return true;
}

static void note_unless(bool is_planned, const char *name)
{
    if (!is_planned)
        hs_ledger_note("No jump can be written over the start of ", name, ", so its calls are unseen.");
}

void hs_attach_plan_others(void)
{
    static struct gate *const gates[] = {GATED(GATE_ADDRESS)};
    for (size_t i = 0; i < HS_COUNT(gates); i++)
        note_unless(plan_gate(gates[i]), gates[i]->name);
    note_unless(plan_directly("prctl"), "prctl");
    note_unless(plan_directly("syscall"), "syscall");
}
