/* What follows from the edges that a language's reader has added. */
#include "exporter/holders/script/reader.h"

static struct hs_reference *edges_of(const struct hs_script_reader *reader, uint32_t block)
{
    return (struct hs_reference *)reader->edges->data + hs_reader_block(reader, block)->first_edge;
}

static void claim(struct hs_script_reader *reader, const struct hs_reference *edges, uint32_t count, uint32_t type,
                  GArray *pending)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t target = edges[i].block;
        if (!(target & HS_EDGE_DOUBTFUL) && !hs_reader_block(reader, target)->type) {
            hs_reader_block(reader, target)->type = type;
            hs_reader_block(reader, target)->is_guessed = true;
            g_array_append_val(pending, target);
        }
    }
}

static void claim_guesses(struct hs_script_reader *reader, uint32_t source, GArray *pending)
{
    const struct hs_script_block *block = hs_reader_block(reader, source);
    claim(reader, edges_of(reader, source), block->edge_count, block->type, pending);
}

void hs_reader_follow_guesses(struct hs_script_reader *reader, const int64_t *unexplained)
{
    const struct hs_heap *heap = reader->heap;
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t block = 0; block < heap->blocks->len; block++)
        claim_guesses(reader, block, pending);
    for (guint i = 0; i < reader->roots->len; i++) {
        const GArray *edges = ((struct hs_script_root *)reader->roots->pdata[i])->edges;
        claim(reader, (const struct hs_reference *)edges->data, edges->len, HS_TYPE_INTERNAL, pending);
    }
    for (guint next = 0; next < pending->len; next++) {
        uint32_t source = g_array_index(pending, uint32_t, next);
        hs_reader_from_block(reader, source);
        for (struct hs_cursor at = hs_cursor_over(hs_block_range(hs_block_at(heap, source)));
             hs_snapshot_next(heap->snapshot, &at);) {
            uint32_t target = hs_heap_find(heap, at.value);
            const struct hs_script_block *known = target == HS_NONE ? NULL : hs_reader_block(reader, target);
            if (known &&
                (known->is_object ? !unexplained || unexplained[target] > 0 : known->is_guessed || !known->type))
                hs_reader_guess(reader, at.value, HS_STEP_NONE);
        }
        claim_guesses(reader, source, pending);
    }
}

/* The first list of edges is the blocks'; then come the roots'. */
static GArray *edge_list(const struct hs_script_reader *reader, guint index)
{
    return index ? ((struct hs_script_root *)reader->roots->pdata[index - 1])->edges : reader->edges;
}

void hs_reader_doubt_guesses(struct hs_script_reader *reader)
{
    g_autofree bool *is_explained = hs_large_array(bool, reader->heap->blocks->len + 1);
    for (int pass = 0; pass < 2; pass++) {
        for (guint list = 0; list <= reader->roots->len; list++) {
            GArray *edges = edge_list(reader, list);
            for (guint i = 0; i < edges->len; i++) {
                struct hs_reference *edge = &g_array_index(edges, struct hs_reference, i);
                if (edge->block & HS_EDGE_DOUBTFUL)
                    continue;
                if (!(edge->step & HS_STEP_GUESSED))
                    is_explained[edge->block] = true;
                else if (pass && is_explained[edge->block])
                    edge->block |= HS_EDGE_DOUBTFUL;
            }
        }
    }
}

static size_t reach(bool *live, uint32_t *queue, size_t count, const struct hs_reference *edges, size_t edge_count)
{
    for (size_t i = 0; i < edge_count; i++) {
        uint32_t target = edges[i].block & ~HS_EDGE_DOUBTFUL;
        if (!live[target])
            queue[count++] = target;
        live[target] = true;
    }
    return count;
}

void hs_reader_mark(const struct hs_script_reader *reader, bool *live)
{
    uint32_t block_count = reader->heap->blocks->len;
    g_autofree uint32_t *queue = hs_large_array(uint32_t, block_count + 1);
    size_t count = 0;
    for (uint32_t block = 0; block < block_count; block++)
        if (live[block])
            queue[count++] = block;
    for (guint i = 0; i < reader->roots->len; i++) {
        const struct hs_script_root *root = reader->roots->pdata[i];
        count = reach(live, queue, count, (const struct hs_reference *)root->edges->data, root->edges->len);
    }
    for (size_t next = 0; next < count; next++)
        count =
            reach(live, queue, count, edges_of(reader, queue[next]), hs_reader_block(reader, queue[next])->edge_count);
}

void hs_reader_add_garbage(struct hs_script_reader *reader, const bool *live)
{
    hs_reader_from_root(reader, HS_RANK_GARBAGE, HS_HOLDER_GARBAGE, "(garbage that the next collection frees)");
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        struct hs_script_block *dead = hs_reader_block(reader, block);
        if (live[block] || !dead->type)
            continue;
        hs_reader_edge(reader, block, HS_STEP_NONE);
        dead->edge_count = 0;
    }
}
