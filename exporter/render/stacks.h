/* Gives each distinct sequence of numbers an index, and notes the earlier sequence with which it shares the longest
 * start, so that a page can store only the rest. Adding costs time in proportion to the sequence's length. */
#ifndef HS_RENDER_STACKS_H
#define HS_RENDER_STACKS_H

#include <glib.h>
#include <stdint.h>

struct hs_stored_stack {
    size_t start; /* in `numbers` */
    uint32_t depth;
    uint32_t base, shared; /* the first `shared` numbers are those of the stack `base` */
};

/* Stack 0 is the empty one. */
struct hs_stack_table {
    GArray *stacks;  /* of struct hs_stored_stack */
    GArray *numbers; /* of uint32_t */
    GHashTable *branches;
};

void hs_stack_table_init(struct hs_stack_table *table);
void hs_stack_table_clear(struct hs_stack_table *table);
/* No number may be UINT32_MAX. */
uint32_t hs_stack_table_add(struct hs_stack_table *table, const uint32_t *numbers, uint32_t depth);

static inline const struct hs_stored_stack *hs_stack_table_get(const struct hs_stack_table *table, uint32_t index)
{
    return &g_array_index(table->stacks, struct hs_stored_stack, index);
}

static inline const uint32_t *hs_stack_numbers(const struct hs_stack_table *table, const struct hs_stored_stack *stack)
{
    return &g_array_index(table->numbers, uint32_t, stack->start);
}

#endif
