/* pymalloc's blocks. A stripped Python does not say where its arenas are, but each pool in them starts with a header
 * whose numbers depend on each other. */
#include "exporter/holders/python/python.h"

enum { SMALL_POOL = 4 << 10, LARGE_POOL = 16 << 10, ALIGNMENT = 16, SIZE_CLASSES = 32 };

struct pool {
    uint32_t used, padding;
    uint64_t free_list, next, previous;
    uint32_t arena, size_class, carved_end, last_offset;
};

/* 0 unless it is a pool's header. */
static uint64_t pool_bytes(const struct pool *pool, uint64_t address)
{
    uint64_t size = ((uint64_t)pool->size_class + 1) * ALIGNMENT, bytes = pool->last_offset + size;
    bool sound = pool->size_class < SIZE_CLASSES && (bytes == SMALL_POOL || bytes == LARGE_POOL) &&
                 address % bytes == 0 && pool->carved_end > sizeof *pool && pool->carved_end <= bytes &&
                 (pool->carved_end - sizeof *pool) % size == 0 &&
                 pool->used <= (pool->carved_end - sizeof *pool) / size &&
                 (!pool->free_list || pool->free_list - address < bytes);
    return sound ? bytes : 0;
}

static void add_blocks(struct hs_heap *heap, const struct pool *pool, uint64_t address)
{
    uint64_t size = ((uint64_t)pool->size_class + 1) * ALIGNMENT, first = address + sizeof *pool;
    uint64_t count = (pool->carved_end - sizeof *pool) / size;
    bool is_free[LARGE_POOL / ALIGNMENT] = {0};
    for (uint64_t block = pool->free_list; (block - first) / size < count && !is_free[(block - first) / size];
         block = hs_snapshot_word(heap->snapshot, block))
        is_free[(block - first) / size] = true;
    for (uint64_t i = 0; i < count; i++)
        if (!is_free[i])
            hs_heap_add(heap, first + i * size, size, 0);
}

void hs_python_add_pools(struct hs_heap *heap)
{
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct hs_area));
    uint64_t address = 0;
    for (guint i = 0; i < heap->snapshot->runs->len; i++) {
        const struct hs_run *run = &g_array_index(heap->snapshot->runs, struct hs_run, i);
        for (address = MAX(address, run->range.start); address < run->range.end;) {
            struct pool pool;
            memcpy(&pool, run->words + (address - run->range.start) / HS_WORD, sizeof pool);
            uint64_t bytes = pool_bytes(&pool, address);
            /* A copy of a pool in some buffer is none. */
            guint span = bytes ? hs_areas_search(heap->spans, address) : 0;
            if (span < heap->spans->len && g_array_index(heap->spans, struct hs_area, span).start < address + bytes)
                bytes = 0;
            if (bytes)
                hs_areas_add(spans, address, address + bytes);
            if (bytes && pool.used)
                add_blocks(heap, &pool, address);
            address += MAX(bytes, SMALL_POOL);
        }
    }
    g_array_append_vals(heap->spans, spans->data, spans->len);
}
