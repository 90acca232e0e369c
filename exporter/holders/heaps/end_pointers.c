#include "exporter/holders/heaps/end_pointers.h"

void hs_mark_end_pointers(struct hs_heap *heap)
{
    const GArray *runs = heap->snapshot->runs;
    for (guint i = 0; i < runs->len; i++) {
        const struct hs_run *run = &g_array_index(runs, struct hs_run, i);
        uint64_t *limit = run->words + (run->range.end - run->range.start) / HS_WORD;
        for (uint64_t *words = run->words; words + 2 < limit; words++) {
            if (words[0] < heap->extent.start || words[0] > words[1] || words[1] > words[2] || words[0] == words[2] ||
                words[2] > heap->extent.end)
                continue;
            const struct hs_block *block = hs_heap_block(heap, words[0]), *next = NULL;
            if (block && hs_block_range(block).end == words[2])
                next = hs_heap_block(heap, words[2]);
            if (next && words[1] == words[2])
                words[1] = hs_block_range(next).end - 1;
            if (next)
                words[2] = hs_block_range(next).end - 1;
        }
    }
}
