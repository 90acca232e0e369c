/* Makes the graph: each aligned word that points into a block is an edge. */
#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"
#include "exporter/holders/heaps/allocators.h"
#include "exporter/holders/live/analysis.h"
#include "exporter/holders/live/columns.h"
#include "exporter/holders/live/crystal.h"

enum { FEWEST_NEW_EDGES = 1 << 16 };

struct scan {
    struct hs_analysis *analysis;
    GHashTable *classes;        /* from a first word that points into an image, to its label or 0 */
    struct hs_crystal *crystal; /* or NULL */
    struct hs_columns *columns;
    size_t edge_count, edge_capacity;
    const struct hs_allowance *allowance;
    GError *failure;                 /* once there is no room for more edges */
    uint64_t words[HS_SEARCH_BATCH]; /* that may be pointers, and have yet to be looked up */
    uint32_t sources[HS_SEARCH_BATCH];
    uint64_t offsets[HS_SEARCH_BATCH]; /* in their sources */
    size_t word_count;
};

static void add_size_labels(struct hs_analysis *analysis)
{
    for (unsigned i = 0; i < HS_SIZE_LABELS; i++) {
        struct hs_block_label label = {0};
        label.text = i <= HS_LARGEST_EXACT_SIZE
                         ? hs_holders_text(analysis->result, "%u B blocks", i)
                         : hs_holders_text(analysis->result, "blocks up to %s",
                                           hs_format_bytes((double)(UINT64_C(1) << (i - HS_LARGEST_EXACT_SIZE))).text);
        g_array_append_val(analysis->labels, label);
    }
}

static unsigned size_label(uint64_t size)
{
    return size <= HS_LARGEST_EXACT_SIZE ? (unsigned)size : HS_LARGEST_EXACT_SIZE + g_bit_storage(size - 1);
}

/* 0 if there is no room for it. */
static unsigned add_class(struct hs_analysis *analysis, const char *text, const char *name,
                          const struct hs_loaded *image)
{
    if (analysis->labels->len == HS_MAX_LABELS)
        return 0;
    struct hs_block_label label = {hs_holders_text(analysis->result, "%s", text), name, image};
    g_array_append_val(analysis->labels, label);
    return analysis->labels->len - 1;
}

static unsigned crystal_label(struct scan *scan, const struct hs_block *block, uint64_t first_word)
{
    struct hs_crystal_class *class = scan->crystal ? hs_crystal_class_of(scan->crystal, block, first_word) : NULL;
    if (class && !class->label)
        class->label = add_class(scan->analysis, class->name, class->name, class->image);
    return class ? class->label : 0;
}

static unsigned class_label(struct scan *scan, uint64_t first_word)
{
    static const char prefix[] = "vtable for ";
    struct hs_analysis *analysis = scan->analysis;
    const struct hs_loaded *image = hs_areas_find(analysis->images->all, first_word);
    void *label = NULL;
    if (!image || g_hash_table_lookup_extended(scan->classes, GSIZE_TO_POINTER(first_word), NULL, &label))
        return GPOINTER_TO_UINT(label);
    struct hs_variable variable;
    if (hs_module_find_variable(image->module, first_word, &variable) && g_str_has_prefix(variable.name, prefix)) {
        g_autofree char *name = hs_shorten_name(variable.name + strlen(prefix));
        label = GUINT_TO_POINTER(add_class(analysis, name, variable.name + strlen(prefix), image));
    }
    g_hash_table_insert(scan->classes, GSIZE_TO_POINTER(first_word), label);
    return GPOINTER_TO_UINT(label);
}

/* A heap of nothing but pointers has edges as large as itself, so each step asks for its room. */
static bool grow_edges(struct scan *scan)
{
    struct hs_digraph *graph = &scan->analysis->graph;
    size_t more = scan->edge_capacity / 4 + FEWEST_NEW_EDGES;
    if (scan->failure || !hs_allowance_check_room(scan->allowance, more * 2 * sizeof(uint32_t), &scan->failure))
        return false;
    scan->edge_capacity += more;
    graph->targets = hs_prefer_huge_pages(g_renew(uint32_t, graph->targets, scan->edge_capacity));
    graph->places = hs_prefer_huge_pages(g_renew(uint32_t, graph->places, scan->edge_capacity));
    return true;
}

/* Edges come in the order of their sources. Until the end, `first` counts those of the node before. */
static void add_edge(struct scan *scan, uint32_t source, uint32_t target, uint32_t place)
{
    struct hs_digraph *graph = &scan->analysis->graph;
    if (graph->first[source + 1] && graph->targets[scan->edge_count - 1] == target &&
        hs_place_inset(graph->places[scan->edge_count - 1]) <= hs_place_inset(place))
        return;
    if (scan->edge_count == scan->edge_capacity && !grow_edges(scan))
        return;
    graph->first[source + 1]++;
    graph->places[scan->edge_count] = place;
    graph->targets[scan->edge_count++] = target;
}

static bool is_exact(const struct scan *scan, uint32_t block)
{
    return hs_node_object(scan->analysis, scan->analysis->first_block + block);
}

static void look_up_words(struct scan *scan)
{
    const struct hs_heap *heap = scan->analysis->heap;
    uint32_t targets[HS_SEARCH_BATCH], first_block = scan->analysis->first_block;
    hs_heap_search_batch(heap, scan->words, scan->word_count, targets);
    for (size_t i = 0; i < scan->word_count; i++) {
        uint64_t word = scan->words[i];
        const struct hs_block *source = hs_block_at(heap, scan->sources[i]);
        if (targets[i] == HS_NONE) {
            if (hs_may_be_padded_number(word))
                hs_columns_note(scan->columns, source->label, scan->offsets[i], word % HS_WORD, HS_NONE);
            continue;
        }
        const struct hs_block *target = hs_block_at(heap, targets[i]);
        /* libgc does not look into malloc's blocks. */
        if (!(source->flags & HS_BLOCK_COLLECTED) && target->flags & HS_BLOCK_COLLECTED)
            continue;
        size_t edge = scan->edge_count;
        bool doubtful = hs_may_be_no_pointer(target, word) || is_exact(scan, targets[i]);
        add_edge(scan, first_block + scan->sources[i], (first_block + targets[i]) | (doubtful ? HS_EDGE_DOUBTFUL : 0),
                 hs_place_of_word(scan->offsets[i], word - target->start));
        if (hs_may_be_padded_number(word) && scan->edge_count > edge)
            hs_columns_note(scan->columns, source->label, scan->offsets[i], word - target->start, (uint32_t)edge);
    }
    scan->word_count = 0;
}

static void add_references(struct scan *scan, uint32_t node, const struct hs_object *object)
{
    const struct hs_analysis *analysis = scan->analysis;
    look_up_words(scan); /* their sources come earlier */
    for (uint32_t i = 0; i < object->count; i++) {
        struct hs_reference reference =
            g_array_index(analysis->objects->references, struct hs_reference, object->first + i);
        add_edge(scan, node, analysis->first_block + reference.block, hs_place_of_step(reference.step));
    }
}

static void scan_block(struct scan *scan, uint32_t index)
{
    const struct hs_heap *heap = scan->analysis->heap;
    struct hs_block *block = hs_block_at(heap, index);
    uint32_t node = scan->analysis->first_block + index;
    if (is_exact(scan, index)) {
        block->label = size_label(block->size);
        add_references(scan, node, hs_node_object(scan->analysis, node));
        return;
    }
    struct hs_area range = hs_block_range(block);
    uint64_t first_word = hs_snapshot_word(heap->snapshot, range.start);
    block->label = (first_word ? class_label(scan, first_word) ?: crystal_label(scan, block, first_word) : 0)
                       ?: size_label(block->size);
    if (block->flags & HS_BLOCK_POINTER_FREE)
        return;
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(heap->snapshot, &at);) {
        uint64_t word = hs_without_tag(at.value);
        if (!hs_area_has(heap->extent, word) || hs_area_has(range, word))
            continue;
        scan->words[scan->word_count] = word;
        scan->offsets[scan->word_count] = at.address - range.start;
        scan->sources[scan->word_count++] = index;
        if (scan->word_count == HS_SEARCH_BATCH)
            look_up_words(scan);
    }
}

static void add_roots(struct scan *scan)
{
    uint32_t first_block = scan->analysis->first_block;
    for (uint32_t node = 1; node < first_block; node++)
        add_edge(scan, 0, node, 0);
    for (uint32_t node = 1; node < first_block; node++) {
        struct hs_root *root = scan->analysis->roots->all->pdata[node - 1];
        for (guint i = 0; i < root->pointers->len; i++) {
            struct hs_pointer pointer = g_array_index(root->pointers, struct hs_pointer, i);
            if (!root->is_exact && is_exact(scan, pointer.target & ~HS_EDGE_DOUBTFUL))
                pointer.target |= HS_EDGE_DOUBTFUL;
            add_edge(scan, node, first_block + pointer.target, pointer.place);
        }
        g_clear_pointer(&root->pointers, g_array_unref);
    }
}

bool hs_analysis_scan(struct hs_analysis *analysis, const struct hs_allowance *allowance, GError **error)
{
    hs_roots_add_exact(analysis->roots, analysis->objects);
    const GPtrArray *roots = analysis->roots->all;
    uint32_t block_count = analysis->heap->blocks->len;
    if ((uint64_t)roots->len + block_count >= HS_MAX_NODES)
        return hs_fail(error, "it has more than %u blocks", HS_MAX_NODES);
    struct hs_digraph *graph = &analysis->graph;
    analysis->first_block = 1 + roots->len;
    graph->node_count = analysis->first_block + block_count;
    graph->first = hs_large_array(uint32_t, (size_t)graph->node_count + 1);
    add_size_labels(analysis);

    g_autoptr(GHashTable) classes = g_hash_table_new(NULL, NULL);
    struct scan scan = {.analysis = analysis, .allowance = allowance, .classes = classes, .columns = hs_columns_new()};
    scan.crystal = hs_crystal_new(analysis->heap, analysis->result);
    add_roots(&scan);
    for (uint32_t block = 0; block < block_count && !scan.failure; block++) {
        scan_block(&scan, block);
        if (block % 1024 == 0 || block + 1 == block_count)
            hs_progress("Finding pointers", block + 1, block_count);
    }
    look_up_words(&scan);
    g_clear_pointer(&scan.crystal, hs_crystal_free);
    hs_columns_finish(scan.columns, graph);
    if (scan.failure) {
        g_propagate_error(error, scan.failure);
        return false;
    }
    for (uint32_t node = 0; node < graph->node_count; node++)
        graph->first[node + 1] += graph->first[node];
    return scan.edge_count <= HS_MAX_EDGES || hs_fail(error, "it has more than %u pointers", HS_MAX_EDGES);
}
