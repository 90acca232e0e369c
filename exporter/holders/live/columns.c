#include "exporter/holders/live/columns.h"

#include "exporter/holders/live/analysis.h"

/* Past LARGEST_OFFSET a block is likely an array, whose offsets are no fields. */
enum { LARGEST_OFFSET = 512, FEWEST_MOVES = 4, CHUNK_STEP = 16 };

struct column {
    GArray *edges; /* uint32_t */
    uint64_t last_place;
    uint64_t words;
    uint64_t moves; /* words whose place differs from that of the word before */
};

struct hs_columns {
    GHashTable *by_key;
};

struct hs_columns *hs_columns_new(void)
{
    struct hs_columns *columns = g_new(struct hs_columns, 1);
    columns->by_key = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return columns;
}

void hs_columns_note(struct hs_columns *columns, unsigned label, uint64_t offset, uint64_t place, uint32_t edge)
{
    if (offset >= LARGEST_OFFSET)
        return;
    void *key = GSIZE_TO_POINTER((size_t)label * LARGEST_OFFSET + offset);
    struct column *column = g_hash_table_lookup(columns->by_key, key);
    if (!column) {
        column = g_new(struct column, 1);
        *column = (struct column){g_array_new(false, false, sizeof edge), place, 0, 0};
        g_hash_table_insert(columns->by_key, key, column);
    }
    column->moves += place != column->last_place;
    column->last_place = place;
    column->words++;
    if (edge != HS_NONE)
        g_array_append_val(column->edges, edge);
}

static bool holds_numbers(const struct column *column)
{
    return column && column->moves >= FEWEST_MOVES && column->moves > column->words / 2;
}

/* glibc now and then hands out a chunk of the next size, whose few words share the verdict on their kind. */
static bool is_stray_of_numbers(const struct hs_columns *columns, size_t key, const struct column *column)
{
    size_t label = key / LARGEST_OFFSET;
    if (label <= CHUNK_STEP || label > HS_LARGEST_EXACT_SIZE)
        return false;
    const struct column *kind =
        g_hash_table_lookup(columns->by_key, GSIZE_TO_POINTER(key - (size_t)CHUNK_STEP * LARGEST_OFFSET));
    return holds_numbers(kind) && column->words < kind->words / 2;
}

void hs_columns_finish(struct hs_columns *columns, struct hs_digraph *graph)
{
    GHashTableIter iterator;
    void *key;
    struct column *column;
    g_hash_table_iter_init(&iterator, columns->by_key);
    while (g_hash_table_iter_next(&iterator, &key, (void **)&column)) {
        if (holds_numbers(column) || is_stray_of_numbers(columns, GPOINTER_TO_SIZE(key), column))
            for (guint i = 0; i < column->edges->len; i++)
                graph->targets[g_array_index(column->edges, uint32_t, i)] |= HS_EDGE_DOUBTFUL;
        g_array_unref(column->edges);
    }
    g_hash_table_unref(columns->by_key);
    g_free(columns);
}
