#include "profiler/ledger/stacks.h"

#include "profiler/table/list.h"
#include "profiler/table/table.h"

/* A stack's `private_to_host` word holds its identity and its pins, so that one compare-and-swap checks the first and
 * adds to the second. It is 0 while the stack is being built or evicted. */
#define PINS ((UINT64_C(1) << 22) - 1)
#define RECENT (UINT64_C(1) << 22)
#define PRESENT (UINT64_C(1) << 23)
#define IDENTITY (~(PINS | RECENT))

enum { CELL_BYTES = sizeof(union hs_ledger_cell), MOST_CELLS_VISITED = 512 };

static struct hs_table table;
static struct hs_list free_cells;
static uint32_t clock_hand;

static union hs_ledger_cell *cell_at(uint32_t cell)
{
    return (union hs_ledger_cell *)hs_stack_at(cell);
}

static uint32_t *next_cell(uint32_t cell)
{
    return &cell_at(cell)->link.next;
}

bool hs_stacks_start(void)
{
    hs_table_empty(&table);
    free_cells = (struct hs_list){0};
    if (hs_region_allocate(&hs_ledger.regions[HS_REGION_CELLS], HS_FIRST_FREE_CELL * CELL_BYTES) != 0)
        return false;
    for (uint32_t heap = 0; heap < HS_MAX_HEAPS; heap++)
        *hs_stack_at(heap) = (struct hs_ledger_stack){.kind = HS_CELL_STACK, .heap = (uint8_t)heap};
    return true;
}

void hs_stacks_stop(void)
{
    hs_table_stop(&table);
}

static bool pin_if_same(uint32_t stack, const void *key)
{
    uint64_t identity = *(const uint64_t *)key, *word = &hs_stack_at(stack)->private_to_host;
    for (uint64_t seen = HS_LOAD(*word); (seen & IDENTITY) == identity;)
        if (HS_REPLACE(*word, seen, (seen + 1) | RECENT))
            return true;
    return false;
}

uint32_t hs_stacks_find(uint64_t hash)
{
    uint64_t identity = (hash & IDENTITY) | PRESENT;
    return hs_table_find(&table, hash, pin_if_same, &identity);
}

void hs_stacks_pin(uint32_t stack)
{
    if (stack >= HS_FIRST_FREE_CELL)
        HS_ADD(hs_stack_at(stack)->private_to_host, 1);
}

void hs_stacks_unpin(uint32_t stack)
{
    if (stack >= HS_FIRST_FREE_CELL)
        HS_SUBTRACT(hs_stack_at(stack)->private_to_host, 1);
}

HS_INLINE void add_totals(struct hs_ledger_stack *stack, uint64_t bytes, uint64_t objects, uint64_t objects_variance,
                          hs_wide bytes_variance)
{
    HS_ADD(stack->allocated_bytes, bytes);
    HS_ADD(stack->allocated_objects, objects);
    if (bytes_variance == 0)
        return;
    HS_ADD(stack->objects_variance, objects_variance);
    uint64_t low = (uint64_t)bytes_variance, high = (uint64_t)(bytes_variance >> 64);
    high += HS_ADD(stack->bytes_variance_low, low) < low;
    if (high)
        HS_ADD(stack->bytes_variance_high, high);
}

void hs_stacks_count(uint32_t stack, uint64_t size, uint64_t weight)
{
    uint64_t objects = size ? (weight * HS_OBJECT_SCALE + size / 2) / size : HS_OBJECT_SCALE;
    hs_wide objects_variance = (hs_wide)objects * (objects - HS_OBJECT_SCALE) / (HS_OBJECT_SCALE * HS_OBJECT_SCALE);
    add_totals(hs_stack_at(stack), weight, objects, (uint64_t)objects_variance, (hs_wide)weight * (weight - size));
}

static void release_cells(uint32_t cell)
{
    for (uint32_t next; cell; cell = next) {
        next = HS_LOAD(*next_cell(cell));
        HS_STORE(cell_at(cell)->link.kind, HS_CELL_FREE);
        hs_list_push(&free_cells, next_cell, cell);
    }
}

/* A stack that was used since the hand last passed gets a second chance. */
static bool try_to_evict(uint32_t cell)
{
    struct hs_ledger_stack *stack = hs_stack_at(cell);
    uint64_t word = HS_LOAD(stack->private_to_host);
    /* The cell may have held frames when the word was read. Only a stack's word is still the same after its kind. */
    if (HS_LOAD(stack->kind) != HS_CELL_STACK || !(word & PRESENT) || (word & PINS))
        return false;
    if (!HS_REPLACE(stack->private_to_host, word, word & RECENT ? word & ~RECENT : 0) || (word & RECENT))
        return false;
    hs_table_remove(&table, word, cell);
    HS_STORE(stack->kind, HS_CELL_FREE);
    add_totals(hs_stack_at(stack->heap), stack->allocated_bytes, stack->allocated_objects, stack->objects_variance,
               (hs_wide)stack->bytes_variance_high << 64 | stack->bytes_variance_low);
    HS_ADD(hs_ledger.header->evicted_stacks, 1);
    release_cells(cell);
    return true;
}

static uint32_t take_evicted_cell(unsigned *visits_left)
{
    uint32_t count = (uint32_t)(HS_LOAD(hs_ledger.regions[HS_REGION_CELLS].used) / CELL_BYTES), cell = 0;
    for (; !cell && *visits_left > 0; --*visits_left)
        if (try_to_evict(HS_ADD(clock_hand, 1) % count))
            cell = hs_list_pop(&free_cells, next_cell);
    return cell;
}

/* Grows past the soft limit only while the stacks are pinned, and so in proportion to the live samples. */
static uint32_t take_cell(unsigned *visits_left)
{
    struct hs_region *region = &hs_ledger.regions[HS_REGION_CELLS];
    uint32_t cell = hs_list_pop(&free_cells, next_cell);
    if (!cell && HS_LOAD(region->used) >= HS_STACK_SOFT_LIMIT)
        cell = take_evicted_cell(visits_left);
    if (cell)
        return cell;
    uint64_t offset = hs_region_allocate(region, CELL_BYTES);
    return offset == HS_REGION_FULL ? take_evicted_cell(visits_left) : (uint32_t)(offset / CELL_BYTES);
}

/* Builds the chain from its outer end, and returns the stack's own cell, or 0. */
static uint32_t store_frames(const struct hs_trace *trace)
{
    uint32_t links = (trace->depth + HS_CELL_FRAMES - 1) / HS_CELL_FRAMES, chain = 0;
    unsigned visits_left = MOST_CELLS_VISITED;
    for (;; links--) {
        uint32_t cell = take_cell(&visits_left);
        if (!cell) {
            release_cells(chain);
            return 0;
        }
        struct hs_ledger_link *link = &cell_at(cell)->link;
        HS_STORE(link->next, chain);
        chain = cell;
        if (links == 0)
            return chain;
        uint32_t first = (links - 1) * HS_CELL_FRAMES, count = HS_MIN(trace->depth - first, HS_CELL_FRAMES);
        for (uint32_t i = 0; i < count; i++)
            HS_STORE(link->frames[i], trace->frames[first + i]);
        HS_STORE(link->kind, HS_CELL_LINK);
    }
}

uint32_t hs_stacks_add(uint64_t hash, const struct hs_trace *trace)
{
    uint32_t cell = trace->depth ? store_frames(trace) : 0;
    if (!cell)
        return trace->heap;
    struct hs_ledger_stack *stack = hs_stack_at(cell);
    stack->heap = (uint8_t)trace->heap;
    stack->depth = trace->depth;
    stack->flags = trace->flags;
    stack->label = trace->label;
    stack->check = hs_stack_check(trace->frames, trace->depth, trace->heap, trace->label);
    stack->allocated_bytes = stack->allocated_objects = stack->objects_variance = 0;
    stack->bytes_variance_low = stack->bytes_variance_high = 0;
    HS_STORE(stack->private_to_host, (hash & IDENTITY) | PRESENT | 1);
    HS_STORE(stack->kind, HS_CELL_STACK);
    hs_table_insert(&table, hash, cell);
    return cell;
}

static bool read_parent_stack(const struct hs_region *region, const struct hs_ledger_stack *stack,
                              struct hs_trace *trace)
{
    const union hs_ledger_cell *cells = (const union hs_ledger_cell *)region->base;
    trace->depth = HS_MIN(stack->depth, HS_MAX_DEPTH);
    trace->flags = stack->flags;
    trace->label = stack->label;
    for (uint32_t done = 0, cell = stack->next; done < trace->depth; cell = HS_LOAD(cells[cell].link.next)) {
        if (cell >= region->used / CELL_BYTES)
            return false;
        for (unsigned i = 0; i < HS_CELL_FRAMES && done < trace->depth; i++)
            trace->frames[done++] = cells[cell].link.frames[i];
    }
    return hs_stack_check(trace->frames, trace->depth, trace->heap, trace->label) == stack->check;
}

uint32_t hs_stacks_inherit(const struct hs_region *parent_cells, uint32_t stack, uint32_t check, uint32_t heap,
                           struct hs_trace *scratch)
{
    struct hs_ledger_stack original = ((const struct hs_ledger_stack *)parent_cells->base)[stack];
    if (stack < HS_FIRST_FREE_CELL || original.kind != HS_CELL_STACK || original.check != check)
        return heap;
    uint32_t known = hs_stacks_find(original.private_to_host);
    if (known)
        return known;
    scratch->heap = original.heap;
    return read_parent_stack(parent_cells, &original, scratch) ? hs_stacks_add(original.private_to_host, scratch)
                                                               : heap;
}
