#include "profiler/runtime/erlang/allocators.h"

#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/process/visit.h"
#include "profiler/runtime/script.h"

struct allocator {
    void *(*allocate)(uint32_t type, void *extra, size_t size);
    void *(*resize)(uint32_t type, void *extra, void *block, size_t size);
    void (*free)(uint32_t type, void *extra, void *block);
    void *extra;
};

// clang-format off
#define PLACES(EACH) \
    EACH(0) EACH(1) EACH(2) EACH(3) EACH(4) EACH(5) EACH(6) EACH(7) \
    EACH(8) EACH(9) EACH(10) EACH(11) EACH(12) EACH(13) EACH(14) EACH(15)
// clang-format on

enum { MOST_ALLOCATORS = 16 };

static struct allocator next[MOST_ALLOCATORS], next_process;
static uint32_t heaps[MOST_ALLOCATORS], process_heap = HS_NO_HEAP;
static __thread uint32_t process_block_type;

uint32_t hs_erlang_process_block_type(uint32_t heap)
{
    return heap == process_heap ? process_block_type : 0;
}

/* Blocks are counted down before they are made, so that the usual hook is a tail call. An allocator may go on to
 * malloc, which then counts the block itself. Gaps have no memory, so counting it down here too is harmless. */
static HS_NOINLINE void *allocate_due(uint32_t type, void *extra, size_t size, size_t place)
{
    HS_VISIT;
    struct hs_block block = {.heap = heaps[place], .size = size};
    bool is_sample = hs_script_decide(&block);
    uint64_t before = hs_thread.countdown;
    block.address = (uintptr_t)next[place].allocate(type, extra, size);
    process_block_type = type;
    if (!block.address) {
        hs_count_failure(block.heap, size);
    } else if (is_sample && hs_thread.countdown == before) {
        hs_count_free(block.heap, (const void *)block.address); /* in case an earlier block there was freed unseen */
        hs_script_record(&block, block.heap);
    }
    return (void *)block.address;
}

/* A process's stack lies in its heap, and is unreadable once that has moved. So the sample is taken first, under the
 * old address, and then follows the block. The VM ends if this call fails. */
static void *resize_process_block(uint32_t type, void *extra, void *block, size_t size)
{
    process_block_type = type;
    if (!block)
        return HS_COUNT_CALL(process_heap, size, next_process.allocate(type, extra, size));
    HS_VISIT;
    hs_count_free(process_heap, block);
    hs_count_block(process_heap, block, size);
    uint32_t sample = hs_address_may_matter(block) ? hs_count_detach(process_heap, block) : 0;
    hs_thread.busy++;
    void *moved = next_process.resize(type, extra, block, size);
    if (sample) {
        struct hs_block record = hs_live_block(sample);
        record.address = (uintptr_t)moved;
        hs_stacks_pin(record.stack);
        hs_live_end(sample);
        if ((sample = hs_live_add(&record)))
            hs_live_attach(sample);
        hs_visit_end(); /* that of hs_count_detach */
    }
    hs_thread.busy--;
    return moved;
}

static HS_NOINLINE void counted_free(uint32_t type, void *extra, void *block, size_t place)
{
    hs_count_drop(heaps[place], block);
    next[place].free(type, extra, block);
}

#define DEFINE_HOOKS(place) \
    static void *allocate_##place(uint32_t type, void *extra, size_t size) \
    { \
        if (hs_sampler_due(size)) \
            return allocate_due(type, extra, size, place); \
        return next[place].allocate(type, extra, size); \
    } \
    static void *resize_##place(uint32_t type, void *extra, void *block, size_t size) \
    { \
        return HS_COUNT_RESIZE(heaps[place], block, size, next[place].resize(type, extra, block, size)); \
    } \
    static void free_##place(uint32_t type, void *extra, void *block) \
    { \
        if (hs_address_may_matter(block)) \
            counted_free(type, extra, block, place); \
        else \
            next[place].free(type, extra, block); \
    }

PLACES(DEFINE_HOOKS)

#define HOOKS(place) {allocate_##place, resize_##place, free_##place, NULL},

static const struct allocator hooks[MOST_ALLOCATORS] = {PLACES(HOOKS)};

/* Allocators with a heap of their own, and those that are left alone. */
static const struct {
    const char *allocator, *heap;
} known[] = {
    {"binary_alloc", "binary"}, {"eheap_alloc", "process"},
    {"ets_alloc", "ets"},       {"sys_alloc", NULL}, /* it goes on to malloc */
    {"temp_alloc", NULL},                            /* its blocks never outlive a call */
};

static const char *heap_name(const char *allocator)
{
    for (size_t i = 0; i < HS_COUNT(known); i++)
        if (strcmp(allocator, known[i].allocator) == 0)
            return known[i].heap;
    return "erlang";
}

static size_t allocator_count(void)
{
    return (hs_erlang_vm.erts_allctrs.high - hs_erlang_vm.erts_allctrs.low) / sizeof(struct allocator);
}

/* The names end in a NULL. */
bool hs_erlang_knows_allocators(void)
{
    struct hs_range table = hs_erlang_vm.erts_allctrs, names = hs_erlang_vm.erts_alc_a2ad;
    size_t count = allocator_count();
    return count > 0 && count <= MOST_ALLOCATORS && table.high - table.low == count * sizeof(struct allocator) &&
           names.high - names.low == (count + 1) * sizeof(const char *);
}

static bool is_filled(const struct allocator *allocator)
{
    return hs_erlang_is_vm_code((uintptr_t)allocator->allocate) && hs_erlang_is_vm_code((uintptr_t)allocator->resize) &&
           hs_erlang_is_vm_code((uintptr_t)allocator->free);
}

bool hs_erlang_wrap_allocators(void)
{
    struct allocator *table = (struct allocator *)hs_erlang_vm.erts_allctrs.low;
    const char *const *names = (const char *const *)hs_erlang_vm.erts_alc_a2ad.low;
    size_t missing = 0;
    for (size_t i = 0; i < HS_COUNT(known); i++)
        missing += known[i].heap != NULL;
    for (size_t place = 0; place < allocator_count(); place++) {
        bool is_used = hs_erlang_is_vm_code((uintptr_t)names[place]) && is_filled(&table[place]);
        const char *name = is_used ? heap_name(names[place]) : NULL;
        if (!name || (heaps[place] = hs_names_heap(name)) == HS_NO_HEAP)
            continue;
        struct allocator wrapper = hooks[place];
        next[place] = table[place];
        if (strcmp(name, "process") == 0) {
            next_process = table[place];
            process_heap = heaps[place];
            wrapper.resize = resize_process_block;
        }
        HS_STORE(table[place].free, wrapper.free);
        HS_STORE(table[place].resize, wrapper.resize);
        HS_STORE(table[place].allocate, wrapper.allocate);
        missing -= strcmp(name, "erlang") != 0;
    }
    return missing == 0;
}

void hs_erlang_unwrap_allocators(void)
{
    struct allocator *table = (struct allocator *)hs_erlang_vm.erts_allctrs.low;
    for (size_t place = 0; place < allocator_count(); place++) {
        if (table[place].free != hooks[place].free)
            continue;
        HS_STORE(table[place].allocate, next[place].allocate);
        HS_STORE(table[place].resize, next[place].resize);
        HS_STORE(table[place].free, next[place].free);
    }
}
