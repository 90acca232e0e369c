/* Crystal's fibers. Their stacks are mappings, of which Crystal shows libgc only the live parts.
 * A Fiber starts with its type's number, its saved stack pointer and whether it waits. Its other fields move from
 * version to version, so they are told by what they point to. */
#include "exporter/holders/live/roots.h"

enum { FIBER_STACK_POINTER = 8, FIBER_WAITS = 16, FIBER_FIELDS = 24, LEAST_FIBER_BYTES = 96, MOST_FIBER_BYTES = 256 };

static uint64_t word(const struct hs_roots *roots, uint64_t address)
{
    return hs_snapshot_word(roots->heap->snapshot, address);
}

static struct hs_cursor fields_of(const struct hs_block *block)
{
    return hs_cursor_over((struct hs_area){block->start + FIBER_FIELDS, hs_block_range(block).end});
}

/* All zeros unless the block looks like a Fiber. */
static struct hs_area stack_of(const struct hs_roots *roots, const struct hs_block *block)
{
    const struct hs_heap *heap = roots->heap;
    if (!block || (block->flags & (HS_BLOCK_COLLECTED | HS_BLOCK_POINTER_FREE)) != HS_BLOCK_COLLECTED ||
        block->size < LEAST_FIBER_BYTES || block->size > MOST_FIBER_BYTES ||
        word(roots, block->start + FIBER_WAITS) > 1)
        return (struct hs_area){0};
    uint64_t pointer = word(roots, block->start + FIBER_STACK_POINTER), end = UINT64_MAX;
    const struct hs_region *region = hs_areas_find(heap->snapshot->regions, pointer);
    if (!region || !region->anonymous || hs_areas_find(heap->spans, pointer))
        return (struct hs_area){0};
    for (struct hs_cursor at = fields_of(block); hs_snapshot_next(heap->snapshot, &at);)
        if (at.value > pointer && at.value <= region->range.end)
            end = MIN(end, at.value);
    return end == UINT64_MAX ? (struct hs_area){0} : (struct hs_area){region->range.start, end};
}

/* Living fibers are in a doubly linked list. One that has ended keeps its links, but its neighbours drop theirs. */
static bool is_listed(const struct hs_roots *roots, const struct hs_block *fiber)
{
    struct hs_snapshot *snapshot = roots->heap->snapshot;
    for (struct hs_cursor at = fields_of(fiber); hs_snapshot_next(snapshot, &at);) {
        const struct hs_block *other = hs_heap_block(roots->heap, at.value);
        if (other == fiber || !stack_of(roots, other).end ||
            (uint32_t)word(roots, other->start) != (uint32_t)word(roots, fiber->start))
            continue;
        for (struct hs_cursor back = fields_of(other); hs_snapshot_next(snapshot, &back);)
            if (back.value == fiber->start)
                return true;
    }
    return false;
}

/* Fibers that run the same block are one root. */
static struct hs_root *root_of(struct hs_roots *roots, const struct hs_block *fiber, struct hs_area stack)
{
    const struct hs_region *region = hs_areas_find(roots->heap->snapshot->regions, stack.start);
    if (g_str_equal(region->path, "[stack]"))
        return hs_roots_get(roots, HS_HOLDER_FIBER, "fiber main");
    for (struct hs_cursor at = fields_of(fiber); hs_snapshot_next(roots->heap->snapshot, &at);) {
        const struct hs_loaded *image = hs_areas_find(roots->heap->images->all, at.value);
        region = hs_areas_find(roots->heap->snapshot->regions, at.value);
        const char *name =
            image && region && region->executable ? hs_module_function_name(image->module, at.value) : NULL;
        if (name)
            return hs_roots_get(roots, HS_HOLDER_FIBER, "fiber %s", name);
    }
    return hs_roots_get(roots, HS_HOLDER_FIBER, "(fibers)");
}

void hs_roots_add_fibers(struct hs_roots *roots, GArray *running)
{
    for (uint32_t i = 0; i < roots->heap->blocks->len; i++) {
        const struct hs_block *block = hs_block_at(roots->heap, i);
        struct hs_area stack = stack_of(roots, block);
        if (!stack.end || !is_listed(roots, block))
            continue;
        if (!word(roots, block->start + FIBER_WAITS)) {
            g_array_append_val(running, stack);
            continue;
        }
        struct hs_area live = {word(roots, block->start + FIBER_STACK_POINTER), stack.end};
        hs_root_take(roots, root_of(roots, block, stack), live, HS_REACH_ALL);
        hs_roots_forget(roots, stack);
    }
}
