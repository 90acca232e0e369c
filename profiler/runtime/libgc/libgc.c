/* Finds the Boehm collector, and so Crystal's heap. Its entry points are redirected where it is a shared library, and
 * patched where it is linked into the program. */
#include <string.h>

#include "profiler/ledger/names.h"
#include "profiler/os/finder.h"
#include "profiler/os/patch.h"
#include "profiler/os/program.h"
#include "profiler/os/system.h"
#include "profiler/runtime/libgc/allocations.h"
#include "profiler/runtime/libgc/slots.h"
#include "profiler/runtime/runtime.h"

enum { MOST_LINKED_FUNCTIONS = 2048, MOST_PATCHES = 64 };

static struct linked {
    struct hs_patch patches[MOST_PATCHES];
    struct {
        uintptr_t start, size;
    } functions[MOST_LINKED_FUNCTIONS];
    size_t patch_count, function_count;
    bool has_malloc, has_events, is_too_large;
} * linked;

static const struct link_map *first_libgc; /* among the objects that the process started with */
static const struct link_map *last_object; /* that mapped memory */
static bool may_be_stripped, knows_mappers;

static bool is_libgc_code(uintptr_t address)
{
    for (size_t i = 0; linked && i < linked->function_count; i++)
        if (address - linked->functions[i].start < linked->functions[i].size)
            return true;
    return hs_is_late && first_libgc && first_libgc != hs_objects_next(NULL) &&
           hs_segment_at(hs_object_segments(first_libgc), PT_LOAD, address);
}

static void note_unseen(const char *reason)
{
    hs_ledger_note("The heap of libgc is unseen: ", reason, " The mmap view (--heap mmap) shows only its growth.");
}

static bool program_holds_text(const char *text)
{
    struct hs_segments segments = hs_object_segments(hs_objects_next(NULL));
    for (const Elf64_Phdr *segment = segments.headers; segment < segments.headers + segments.count; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags == PF_R &&
            memmem((const void *)(segments.bias + segment->p_vaddr), segment->p_filesz, text, strlen(text)))
            return true;
    return false;
}

/* A libgc that we could not hook shows itself when it maps its heap. */
static void notice_unseen(uintptr_t caller)
{
    struct dl_find_object found;
    if (!hs_find_running_code(caller, &found) || HS_LOAD(last_object) == found.dlfo_link_map)
        return;
    HS_STORE(last_object, found.dlfo_link_map);
    if (found.dlfo_link_map != hs_objects_next(NULL)) {
        if (found.dlfo_link_map != first_libgc && hs_object_definition(found.dlfo_link_map, "GC_malloc"))
            note_unseen("it was loaded with dlopen. Add it to LD_PRELOAD, after libheapsip.so.");
    } else if (HS_EXCHANGE(may_be_stripped, false) && program_holds_text("GC_INITIAL_HEAP_SIZE")) {
        note_unseen("it is linked into a program that has no symbol table. Run an unstripped copy.");
    }
}

static bool maps_the_heap(uintptr_t caller, size_t size)
{
    (void)size;
    notice_unseen(caller);
    return knows_mappers && is_libgc_code(caller);
}

static bool redirect(const struct link_map *library, struct hs_libgc_hooks hooks)
{
    return hs_redirect(library, hooks.all, hooks.count);
}

static void start_shared(const struct link_map *library)
{
    hs_libgc_heap.base = hs_object_symbol(library, "GC_base");
    hs_libgc_heap.is_marked = hs_object_symbol(library, "GC_is_marked");
    if (!hs_libgc_heap.base || !hs_libgc_heap.is_marked ||
        hs_objects_defining("GC_set_on_collection_event", NULL) != library) {
        note_unseen("it is older than version 7.6.");
        return;
    }
    hs_libgc_heap.id = hs_names_heap("gc");
    bool is_hooked = redirect(library, hs_libgc_allocation_hooks);
    is_hooked &= redirect(library, hs_libgc_slot_hooks);
    /* A late copy patches the library, and so is as if libgc were linked in. */
    if ((hs_is_late || redirect(library, hs_libgc_shared_hooks)) && is_hooked)
        hs_mmap_leave_out_object(library);
    else
        note_unseen("the system forbids hooking it.");
    hs_libgc_want_slots();
}

static void add_patch(struct hs_libgc_hooks hooks, const char *name, uint8_t *code, size_t size)
{
    for (const struct hs_redirection *entry = hooks.all; entry < hooks.all + hooks.count; entry++)
        if (strcmp(name, entry->name) == 0 && linked->patch_count < MOST_PATCHES)
            linked->patches[linked->patch_count++] = (struct hs_patch){code, size, entry->hook, entry->original};
}

static void visit_function(const char *name, uint8_t *code, size_t size)
{
    if (!hs_map_once((void **)&linked, sizeof *linked))
        return;
    if (linked->function_count == MOST_LINKED_FUNCTIONS) {
        linked->is_too_large = true;
        return;
    }
    linked->functions[linked->function_count].start = (uintptr_t)code;
    linked->functions[linked->function_count++].size = size;
    if (strcmp(name, "GC_base") == 0)
        hs_libgc_heap.base = (void *)code;
    if (strcmp(name, "GC_is_marked") == 0)
        hs_libgc_heap.is_marked = (void *)code;
    linked->has_malloc |= strcmp(name, "GC_malloc") == 0 || strcmp(name, "GC_malloc_atomic") == 0;
    linked->has_events |= strcmp(name, "GC_set_on_collection_event") == 0;
    /* Two names for one function get one patch. */
    for (size_t i = 0; i < linked->patch_count; i++)
        if (linked->patches[i].function == code)
            return;
    add_patch(hs_libgc_allocation_hooks, name, code, size);
    add_patch(hs_libgc_slot_hooks, name, code, size);
}

/* libgc walks the loaded objects, and needs the stack's end or a way to stop threads. Few other programs do both. */
static bool may_be_linked(void)
{
    return hs_program_imports("dl_iterate_phdr") &&
           (hs_program_imports("sigsuspend") || hs_program_imports("getcontext") ||
            hs_program_imports("__libc_stack_end"));
}

static void start_linked(void)
{
    bool has_table = hs_program_functions("GC_", visit_function);
    if (linked && linked->is_too_large) {
        note_unseen("the program has too many functions whose names start with GC_.");
        return;
    }
    if (!linked || !linked->has_malloc) {
        may_be_stripped = !has_table;
        return;
    }
    hs_libgc_heap.id = hs_names_heap("gc");
    if (!hs_libgc_heap.base || !hs_libgc_heap.is_marked || !linked->has_events) {
        note_unseen("the program lacks the functions that tell which objects die. Link it to the shared libgc.");
    } else if (!hs_patch_all(linked->patches, linked->patch_count)) {
        note_unseen("its code in the program cannot be patched. Link it to the shared libgc.");
    } else {
        hs_libgc_want_slots();
        /* Only exported functions are known without the table, and those that map the heap are not among them. */
        knows_mappers = has_table;
        if (!has_table)
            hs_mmap_leave_out_object(hs_objects_next(NULL));
    }
}

/* True in every host, since a libgc that is not found here may yet show itself. */
static bool start(void)
{
    hs_libgc_heap.is_own_code = is_libgc_code;
    first_libgc = hs_objects_defining("GC_malloc", NULL);
    if (first_libgc && first_libgc != hs_objects_next(NULL))
        start_shared(first_libgc);
    else if (first_libgc || may_be_linked())
        start_linked();
    return true;
}

static void stop(void)
{
    HS_STORE(hs_libgc_awaits_slots, false);
    last_object = NULL;
    if (linked)
        linked->function_count = 0;
}

const struct hs_runtime hs_libgc = {.start = start, .backs_a_heap = maps_the_heap, .stop = stop};
