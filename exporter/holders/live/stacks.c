/* Each thread's registers, live stack and descriptor make one root.
 * They are full of leftovers, which make a global's memory look shared. So only what belongs to the program's own
 * frames is sure; libc's frames, vector registers and the like keep alive only what nothing else does. */
#include <string.h>

#include "exporter/holders/live/roots.h"

enum { LARGEST_FRAME = 1 << 20 };

struct stack {
    const struct hs_thread *thread;
    struct hs_root *root;
    enum hs_reach reach;
    struct hs_area own; /* a thread may be away from it, on a coroutine's stack or a signal's */
    uint64_t lowest;
};

static void note_frame(struct hs_roots *roots, struct hs_root *root, uint64_t value, guint frame)
{
    uint32_t block = hs_heap_find(roots->heap, value);
    void *key = GUINT_TO_POINTER(block);
    if (block != HS_NONE && frame > GPOINTER_TO_UINT(g_hash_table_lookup(root->frame_of, key)))
        g_hash_table_insert(root->frame_of, key, GUINT_TO_POINTER(frame));
}

static bool is_in_libc(const struct hs_images *images, const struct hs_stack_frame *frame)
{
    return !images->libc->is_program && hs_area_has(images->libc->range, frame->instruction);
}

/* Returns whether any frame is the program's. */
static bool read_frames(struct hs_roots *roots, const struct stack *stack)
{
    const struct hs_stack_frame *frames = (const struct hs_stack_frame *)stack->root->frames->data;
    bool any = false;
    for (guint i = 0; i + 1 < stack->root->frames->len; i++) {
        struct hs_area slots = {frames[i].stack_pointer, frames[i + 1].stack_pointer};
        const struct hs_region *region = hs_areas_find(roots->heap->snapshot->regions, slots.start);
        if (!region || !hs_area_has(region->range, slots.end) || slots.end - slots.start > LARGEST_FRAME)
            continue;
        if (is_in_libc(roots->heap->images, &frames[i])) {
            hs_root_take(roots, stack->root, slots, stack->reach | HS_REACH_DOUBTFUL);
            continue;
        }
        any = true;
        /* A register that has the caller's value is the caller's. */
        for (size_t j = 0; j < HS_SAVED_REGISTERS; j++) {
            if (frames[i].saved[j] == frames[i + 1].saved[j] && i + 2 < stack->root->frames->len)
                continue;
            note_frame(roots, stack->root, frames[i].saved[j], i);
            hs_root_point(roots, stack->root, frames[i].saved[j], stack->reach);
        }
        for (struct hs_cursor at = hs_cursor_over(slots); hs_snapshot_next(roots->heap->snapshot, &at);)
            note_frame(roots, stack->root, at.value, i);
        hs_root_take(roots, stack->root, slots, stack->reach);
    }
    return any;
}

static struct hs_area own_stack(const struct hs_roots *roots, const struct hs_thread *thread)
{
    struct hs_snapshot *snapshot = roots->heap->snapshot;
    struct hs_area stack = hs_descriptor_stack(snapshot, hs_roots_descriptor(roots, thread), roots->descriptor_size);
    for (guint i = 0; !stack.end && thread->id == snapshot->pid && i < snapshot->regions->len; i++) {
        const struct hs_region *region = &g_array_index(snapshot->regions, struct hs_region, i);
        if (strcmp(region->path, "[stack]") == 0)
            stack = region->range;
    }
    return stack;
}

static struct stack open_stack(struct hs_roots *roots, struct hs_images *images, const struct hs_thread *thread)
{
    GHashTable *scanned = roots->heap->gc_threads;
    struct stack stack = {
        .thread = thread,
        .root = hs_roots_get(roots, HS_HOLDER_STACK, "thread %s %d", thread->name, thread->id),
        .reach = !g_hash_table_size(scanned) || g_hash_table_contains(scanned, thread) ? HS_REACH_ALL : HS_REACH_MALLOC,
        .own = own_stack(roots, thread),
        .lowest = hs_thread_lowest_live_address(thread, images->libc->range),
    };
    stack.root->frames = hs_images_unwind(images, roots->heap->snapshot, thread);
    stack.root->frame_of = g_hash_table_new(NULL, NULL);
    bool unwound = read_frames(roots, &stack);
    uint64_t registers[HS_MAX_LIVE_REGISTERS];
    for (size_t i = 0, count = hs_thread_live_registers(thread, images->libc->range, registers); i < count; i++)
        hs_root_point(roots, stack.root, registers[i],
                      stack.reach | (unwound || i >= HS_GENERAL_REGISTERS ? HS_REACH_DOUBTFUL : 0));
    return stack;
}

/* Of a stack that the program made itself. */
static uint64_t guess_end(const struct hs_roots *roots, const GArray *fibers, uint64_t pointer)
{
    const struct hs_heap *heap = roots->heap;
    uint32_t block = hs_heap_find(heap, pointer);
    if (block != HS_NONE)
        return hs_block_range(hs_block_at(heap, block)).end;
    const struct hs_area *fiber = hs_areas_find(fibers, pointer);
    if (fiber)
        return fiber->end;
    const struct hs_loaded *image = hs_areas_find(heap->images->all, pointer);
    const struct hs_region *region = hs_areas_find(heap->snapshot->regions, pointer);
    if (image || !region) /* the variable that it lies in is a root already */
        return pointer;
    guint next = hs_areas_search(heap->spans, pointer);
    return MIN(region->range.end,
               next < heap->spans->len ? g_array_index(heap->spans, struct hs_area, next).start : UINT64_MAX);
}

static void take_stack(struct hs_roots *roots, const struct stack *stack, const GArray *fibers)
{
    uint64_t pointer = hs_thread_stack_pointer(stack->thread), descriptor = hs_roots_descriptor(roots, stack->thread);
    enum hs_reach doubtful = stack->reach | HS_REACH_DOUBTFUL;
    hs_root_take(roots, stack->root, (struct hs_area){stack->lowest, pointer}, doubtful);
    hs_root_take(roots, stack->root, (struct hs_area){descriptor, descriptor + roots->descriptor_size}, doubtful);
    if (hs_area_has(stack->own, pointer)) {
        hs_roots_forget(roots, (struct hs_area){stack->own.start, pointer});
        hs_root_take(roots, stack->root, stack->own, stack->reach);
        return;
    }
    hs_root_take(roots, stack->root, (struct hs_area){pointer, guess_end(roots, fibers, pointer)}, stack->reach);
    /* Of the rest, there is no telling what is live. */
    hs_root_take(roots, stack->root, stack->own, doubtful);
    uint32_t block = hs_heap_find(roots->heap, pointer);
    if (block != HS_NONE)
        hs_root_take(roots, stack->root, hs_block_range(hs_block_at(roots->heap, block)), doubtful);
}

void hs_roots_add_threads(struct hs_roots *roots, struct hs_images *images)
{
    const GArray *threads = roots->heap->snapshot->threads;
    struct stack *stacks = g_new(struct stack, threads->len);
    for (guint i = 0; i < threads->len; i++)
        stacks[i] = open_stack(roots, images, &g_array_index(threads, struct hs_thread, i));
    g_autoptr(GArray) fibers = g_array_new(false, false, sizeof(struct hs_area));
    hs_roots_add_fibers(roots, fibers);
    g_array_sort(fibers, hs_areas_compare);
    for (guint i = 0; i < threads->len; i++)
        take_stack(roots, &stacks[i], fibers);
    g_free(stacks);
}
