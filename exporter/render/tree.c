/* Splits the widest box's stacks by their next name, again and again, so that no time goes to what is too narrow. */
#include "exporter/render/tree.h"

#include <math.h>
#include <string.h>

struct group {
    struct hs_box box;
    uint32_t first_stack; /* of a list, through `next_stack` */
    double widest_stack;
};

struct builder {
    const struct hs_graph *graph;
    struct hs_amounts *amounts; /* by stack */
    uint32_t *next_stack;
    uint32_t *child_by_name; /* one more than an index in `children`, while a group is split */
    GArray *children;
    GSequence *waiting; /* of struct group, the widest first */
    double least_width;
};

/* Stacks that differ in lines alone are summed into the first of them. */
static bool sum_rows(const struct hs_graph *graph, struct hs_amounts *amounts)
{
    uint32_t after = graph->moment_count - 1, type = graph->default_type;
    bool accumulates = hs_graph_accumulates(graph, type), is_diff = after > 0, has_negative = false;
    for (uint32_t i = 0; i < graph->rows->len; i++) {
        const struct hs_graph_row *row = hs_graph_row(graph, i);
        struct hs_amounts *sum = &amounts[graph->namesakes ? graph->namesakes[row->stack] : row->stack];
        bool was = is_diff && row->first == 0, is = row->last == after;
        sum->before += was ? row->numbers[type] : 0;
        sum->after += is ? row->numbers[type] : 0;
        sum->variance += was == is ? 0 : (was && accumulates ? -1 : 1) * row->numbers[graph->type_count + type];
        sum->sampled += is && row->numbers[graph->type_count + type] > 0 ? row->numbers[type] : 0;
        sum->width = fmax(fabs(sum->before), fabs(sum->after));
        has_negative |= row->numbers[type] < 0;
    }
    return is_diff || has_negative;
}

static void join(struct builder *builder, struct group *group, uint32_t stack, uint32_t frame)
{
    const struct hs_amounts *amounts = &builder->amounts[stack];
    group->box.amounts.width += amounts->width;
    group->box.amounts.before += amounts->before;
    group->box.amounts.after += amounts->after;
    group->box.amounts.variance += fabs(amounts->variance);
    group->box.amounts.sampled += amounts->sampled;
    if (amounts->width > group->widest_stack) {
        group->widest_stack = amounts->width;
        group->box.frame = frame;
    }
    builder->next_stack[stack] = group->first_stack;
    group->first_stack = stack;
}

static const char *name_of(const struct hs_graph *graph, const struct group *group)
{
    return graph->names.strings->pdata[hs_graph_frame(graph, group->box.frame)->name];
}

static int compare_groups(gconstpointer left, gconstpointer right, gpointer graph)
{
    const struct group *first = left, *second = right;
    if (first->box.amounts.width != second->box.amounts.width)
        return first->box.amounts.width > second->box.amounts.width ? -1 : 1;
    if (first->box.depth != second->box.depth)
        return first->box.depth < second->box.depth ? -1 : 1;
    return strcmp(name_of(graph, first), name_of(graph, second));
}

static void find_children(struct builder *builder, const struct group *parent)
{
    const struct hs_graph *graph = builder->graph;
    uint32_t depth = parent->box.depth;
    for (uint32_t index = parent->first_stack, next; index != HS_NONE; index = next) {
        next = builder->next_stack[index];
        const struct hs_stored_stack *stack = hs_stack_table_get(&graph->stacks, index);
        if (stack->depth <= depth)
            continue;
        uint32_t frame = hs_stack_numbers(&graph->stacks, stack)[depth];
        uint32_t *child = &builder->child_by_name[hs_graph_frame(graph, frame)->name];
        if (!*child) {
            struct group empty = {.box.depth = depth + 1, .first_stack = HS_NONE};
            *child = g_array_append_val(builder->children, empty)->len;
        }
        join(builder, &g_array_index(builder->children, struct group, *child - 1), index, frame);
    }
}

static void split(struct builder *builder, const struct group *parent)
{
    find_children(builder, parent);
    struct group *children = (struct group *)(void *)builder->children->data;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < builder->children->len; i++) {
        builder->child_by_name[hs_graph_frame(builder->graph, children[i].box.frame)->name] = 0;
        if (children[i].box.amounts.width >= builder->least_width)
            children[kept++] = children[i];
    }
    g_array_set_size(builder->children, kept);
    g_array_sort_with_data(builder->children, compare_groups, (gpointer)builder->graph);
    double left = parent->box.left;
    for (uint32_t i = 0; i < kept; i++) {
        children[i].box.left = left;
        left += children[i].box.amounts.width;
        g_sequence_insert_sorted(builder->waiting, g_memdup2(&children[i], sizeof *children), compare_groups,
                                 (gpointer)builder->graph);
    }
    g_array_set_size(builder->children, 0);
}

struct hs_tree hs_tree_build(const struct hs_graph *graph, double least_share, uint32_t most_boxes)
{
    uint32_t stack_count = graph->stacks.stacks->len;
    struct hs_amounts *amounts = g_new0(struct hs_amounts, stack_count);
    uint32_t *next_stack = g_new(uint32_t, stack_count);
    uint32_t *child_by_name = g_new0(uint32_t, graph->names.strings->len);
    g_autoptr(GArray) children = g_array_new(false, false, sizeof(struct group));
    g_autoptr(GSequence) waiting = g_sequence_new(g_free);
    struct builder builder = {graph, amounts, next_stack, child_by_name, children, waiting, 0};
    struct hs_tree tree = {g_array_new(false, false, sizeof(struct hs_box)), 0, sum_rows(graph, amounts)};

    struct group group = {.box.frame = HS_NONE, .first_stack = HS_NONE};
    for (uint32_t stack = 0; stack < stack_count; stack++)
        if (amounts[stack].width > 0)
            join(&builder, &group, stack, HS_NONE);
    builder.least_width = group.box.amounts.width * least_share;
    for (;;) {
        g_array_append_val(tree.boxes, group.box);
        tree.depth = MAX(tree.depth, group.box.depth);
        split(&builder, &group);
        if (g_sequence_is_empty(waiting) || tree.boxes->len >= most_boxes)
            break;
        group = *(struct group *)g_sequence_get(g_sequence_get_begin_iter(waiting));
        g_sequence_remove(g_sequence_get_begin_iter(waiting));
    }
    g_free(amounts);
    g_free(next_stack);
    g_free(child_by_name);
    return tree;
}
