#include "profiler/attach/exports.h"

#include "profiler/hooks/entry_points.h"
#include "profiler/ledger/names.h"
#include "profiler/os/plan.h"
#include "profiler/os/text.h"
#include "profiler/process/process.h"

/* A function's own library calls it too, which a preloaded hook never sees: malloc maps its heap, and thrd_create
 * passes attributes that are no pointer. A gate lets those calls by. It ends in tail calls, and so leaves the return
 * address to the hook. */
typedef size_t any_function(HS_PARAMETERS);

struct gate {
    const char *name;
    any_function *entry, *hook, *original;
    uintptr_t library_start, library_size;
};

/* In these two, what ends a record comes before what makes one. */
#define MAPPINGS(EACH) EACH(munmap) EACH(mremap) EACH(mprotect) EACH(pkey_mprotect) EACH(mmap) EACH(mmap64)
#define THREADS(EACH) \
    EACH(pthread_detach) \
    EACH(pthread_join) \
    EACH(pthread_tryjoin_np) \
    EACH(pthread_timedjoin_np) \
    EACH(pthread_clockjoin_np) \
    EACH(thrd_detach) \
    EACH(thrd_join) \
    EACH(pthread_create) \
    EACH(thrd_create)
#define LIMITS(EACH) EACH(setrlimit) EACH(setrlimit64) EACH(prlimit) EACH(prlimit64)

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

MAPPINGS(DEFINE_GATE)
THREADS(DEFINE_GATE)
LIMITS(DEFINE_GATE)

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

static void note_unplanned(const char *name, const char *loss)
{
    hs_ledger_note(name, " starts in a way that no jump can be written over, so ", loss);
}

/* Stops at the first failure, since records that cannot end would look like leaks. */
static void plan_gates(struct gate *const *gates, const char *loss)
{
    while (*gates && plan_gate(*gates))
        gates++;
    if (*gates)
        note_unplanned((*gates)->name, loss);
}

void hs_attach_plan_others(void)
{
    static const char *const restricting[] = {"prctl", "syscall"};
    plan_gates((struct gate *const[]){MAPPINGS(GATE_ADDRESS) NULL}, "direct mappings are unseen.");
    plan_gates((struct gate *const[]){THREADS(GATE_ADDRESS) NULL}, "the stacks of new threads are unseen.");
    plan_gates((struct gate *const[]){LIMITS(GATE_ADDRESS) NULL}, "failed allocations may be unseen.");
    for (size_t i = 0; i < HS_COUNT(restricting); i++) {
        if (!plan_directly(restricting[i])) {
            hs_process_enter_sandbox();
            note_unplanned(restricting[i], "new seccomp filters are unseen, and forks are not followed.");
        }
    }
}
