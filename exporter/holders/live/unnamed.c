/* Tells apart the large variables in data that no symbol covers, and makes each an owner. A variable is a word that the
 * code reads or writes, or else starts at the last place before it whose address the code takes.
 * Two such words may be fields of one structure, so the graph, and what it says of retention, keeps them as one root.
 */
#include "exporter/holders/live/analysis.h"
#include "exporter/holders/live/code.h"
#include "exporter/holders/live/hints.h"

/* Each file takes a pass over its code, and memory for the uses that it finds. */
enum { APART_FROM_ONE_IN = 100, BYTES_PER_BYTE_OF_CODE = 2 };
enum { ARRAY_ALIGNMENT = 16, LARGEST_ELEMENT = 256 };

struct variable {
    uint64_t start, bytes;
    uint32_t array; /* the index of the last one up to here whose address is taken, or HS_NONE */
    uint32_t root;  /* its node, if it has one */
};

static int by_target(const void *left, const void *right)
{
    const struct hs_data_use *one = left, *other = right;
    return (one->target > other->target) - (one->target < other->target);
}

static GArray *list_variables(GArray *uses)
{
    g_autoptr(GArray) sorted = g_array_copy(uses);
    g_array_sort(sorted, by_target);
    GArray *variables = g_array_new(false, false, sizeof(struct variable));
    struct variable last = {.array = HS_NONE};
    for (guint i = 0; i < sorted->len; i++) {
        const struct hs_data_use *use = &g_array_index(sorted, struct hs_data_use, i);
        last.start = use->target;
        last.array = use->takes_address ? variables->len : last.array;
        if (i + 1 == sorted->len || use[1].target != use->target)
            g_array_append_val(variables, last);
    }
    return variables;
}

/* The code also takes the addresses of the first element's fields. Only an aligned one can be the array's own. */
static struct variable *start_of_array(struct variable *all, struct variable *field)
{
    for (struct variable *at = field; field->start - at->start < LARGEST_ELEMENT; at--) {
        if (at->array == at - all && at->start % ARRAY_ALIGNMENT == 0)
            return at;
        if (at == all)
            break;
    }
    return field;
}

/* In which the pointer of a visit from the root lies, or NULL. */
static struct variable *variable_of(const GArray *variables, const struct hs_root *root, uint32_t place)
{
    struct variable *all = (struct variable *)(void *)variables->data;
    uint64_t address = root->start + hs_place_offset(place);
    guint low = 0, high = variables->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (all[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || !hs_place_fits(place, 0))
        return NULL;
    struct variable *last = &all[low - 1];
    if (last->start == address)
        return last;
    if (last->array == HS_NONE)
        return NULL;
    struct variable *array = &all[last->array];
    return address - array->start > LARGEST_ELEMENT ? start_of_array(all, array) : array;
}

static void weigh(const struct hs_analysis *analysis, uint32_t node, const GArray *variables)
{
    const struct hs_tour *search = &analysis->search;
    uint32_t first = search->position[node];
    g_autofree uint64_t *below = hs_large_array(uint64_t, search->count);
    for (uint32_t position = search->count - 1; position > first; position--) {
        if (analysis->root_at[position] != node)
            continue;
        struct hs_visit visit = search->visits[position];
        uint64_t bytes = below[position] + hs_node_block(analysis, visit.node)->size;
        below[visit.parent] += bytes;
        struct variable *variable =
            visit.parent == first ? variable_of(variables, hs_node_root(analysis, node), visit.place) : NULL;
        if (variable)
            variable->bytes += bytes;
    }
}

static uint32_t find_spare_root(const struct hs_analysis *analysis)
{
    for (uint32_t node = 1; node < analysis->first_block; node++)
        if (hs_node_root(analysis, node)->is_spare && !hs_node_root(analysis, node)->image)
            return node;
    return 0;
}

static struct variable *heaviest_left(const GArray *variables)
{
    struct variable *heaviest = NULL;
    for (guint i = 0; i < variables->len; i++) {
        struct variable *variable = &g_array_index(variables, struct variable, i);
        if (!variable->root && (!heaviest || variable->bytes > heaviest->bytes))
            heaviest = variable;
    }
    return heaviest;
}

static void divide(struct hs_analysis *analysis, uint32_t node, uint64_t least)
{
    const struct hs_root *whole = hs_node_root(analysis, node);
    g_autoptr(GArray) uses = hs_code_data_uses(whole->image);
    g_autoptr(GArray) variables = list_variables(uses);
    weigh(analysis, node, variables);
    for (struct variable *next;
         (next = heaviest_left(variables)) && next->bytes > least && (next->root = find_spare_root(analysis));) {
        struct hs_root *part = hs_node_root(analysis, next->root);
        g_free(part->name);
        part->name = hs_name_by_uses(whole->image, uses, next->start);
        part->image = whole->image;
        part->start = next->start;
        part->is_unnamed = true;
    }
    struct hs_tour *search = &analysis->search;
    for (struct hs_visit *visit = search->visits; visit < search->visits + search->count; visit++) {
        const struct variable *variable =
            visit->parent == search->position[node] ? variable_of(variables, whole, visit->place) : NULL;
        if (variable && variable->root)
            visit->parent = search->position[variable->root];
    }
}

bool hs_analysis_divide_unnamed(struct hs_analysis *analysis, const struct hs_holding *holdings)
{
    uint64_t least = analysis->owned_bytes / APART_FROM_ONE_IN;
    bool any = false;
    for (uint32_t node = 1; node < analysis->first_block; node++) {
        const struct hs_root *root = hs_node_root(analysis, node);
        if (root->is_unnamed && root->kind == HS_HOLDER_GLOBAL && holdings[node].bytes > least &&
            hs_allowance_can_spare(analysis->images->allowance, hs_code_size(root->image) * BYTES_PER_BYTE_OF_CODE)) {
            divide(analysis, node, least);
            any = true;
        }
    }
    return any;
}
