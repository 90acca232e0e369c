/* A prefix tree in which only the branches are stored: a search follows one stack for as long as that matches. */
#include "exporter/render/stacks.h"

#include <stdbool.h>

#define END_OF_STACK UINT32_MAX

/* A sequence that is like the stack `from` up to `depth`, and has `next` there, goes on in the stack `to`. */
struct branch {
    uint32_t from, depth, next, to;
};

static guint hash_branch(gconstpointer key)
{
    const struct branch *branch = key;
    return branch->from * 0x9e3779b1U + branch->depth * 0x85ebca6bU + branch->next;
}

static gboolean same_branch(gconstpointer left, gconstpointer right)
{
    const struct branch *first = left, *second = right;
    return first->from == second->from && first->depth == second->depth && first->next == second->next;
}

void hs_stack_table_init(struct hs_stack_table *table)
{
    table->stacks = g_array_new(false, true, sizeof(struct hs_stored_stack));
    table->numbers = g_array_sized_new(false, false, sizeof(uint32_t), 1024);
    table->branches = g_hash_table_new_full(hash_branch, same_branch, g_free, NULL);
    g_array_set_size(table->stacks, 1);
}

void hs_stack_table_clear(struct hs_stack_table *table)
{
    g_array_unref(table->stacks);
    g_array_unref(table->numbers);
    g_hash_table_unref(table->branches);
}

uint32_t hs_stack_table_add(struct hs_stack_table *table, const uint32_t *numbers, uint32_t depth)
{
    struct branch branch = {.to = table->stacks->len};
    for (;;) {
        const struct hs_stored_stack *followed = hs_stack_table_get(table, branch.from);
        const uint32_t *known = hs_stack_numbers(table, followed);
        uint32_t limit = MIN(depth, followed->depth);
        while (branch.depth < limit && known[branch.depth] == numbers[branch.depth])
            branch.depth++;
        if (branch.depth == depth && depth == followed->depth)
            return branch.from;
        branch.next = branch.depth < depth ? numbers[branch.depth] : END_OF_STACK;
        const struct branch *taken = g_hash_table_lookup(table->branches, &branch);
        if (!taken)
            break;
        branch.from = taken->to;
    }
    struct hs_stored_stack stack = {table->numbers->len, depth, branch.from, branch.depth};
    g_array_append_val(table->stacks, stack);
    g_array_append_vals(table->numbers, numbers, depth);
    g_hash_table_add(table->branches, g_memdup2(&branch, sizeof branch));
    return branch.to;
}
