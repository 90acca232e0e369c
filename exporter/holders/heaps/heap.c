#include "exporter/holders/heaps/heap.h"

#include "exporter/holders/graph/arrays.h"

enum { CLUSTER_GAP = 1 << 20 };

/* Blocks that lie close together, with about one bucket for each. */
struct cluster {
    struct hs_area range;
    unsigned shift;
    uint32_t *first; /* for each bucket, and one more, the first block that ends after its start */
};

static void clear_cluster(void *cluster)
{
    g_free(((struct cluster *)cluster)->first);
}

struct hs_heap *hs_heap_new(struct hs_snapshot *snapshot, const struct hs_images *images)
{
    struct hs_heap *heap = g_new0(struct hs_heap, 1);
    heap->snapshot = snapshot;
    heap->images = images;
    heap->most_blocks = HS_NONE - 1;
    heap->locals = hs_locals_list(snapshot, images);
    heap->blocks = g_array_new(false, false, sizeof(struct hs_block));
    heap->spans = g_array_new(false, false, sizeof(struct hs_area));
    heap->bookkeeping = g_array_new(false, false, sizeof(struct hs_area));
    heap->added_roots = g_array_new(false, false, sizeof(struct hs_area));
    heap->gc_threads = g_hash_table_new(NULL, NULL);
    heap->clusters = g_array_new(false, false, sizeof(struct cluster));
    g_array_set_clear_func(heap->clusters, clear_cluster);
    return heap;
}

void hs_heap_free(struct hs_heap *heap)
{
    GArray *arrays[] = {heap->locals, heap->blocks, heap->spans, heap->bookkeeping, heap->added_roots, heap->clusters};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    g_hash_table_unref(heap->gc_threads);
    g_free(heap);
}

void hs_heap_add(struct hs_heap *heap, uint64_t start, uint64_t size, unsigned flags)
{
    struct hs_block block = {.start = start, .size = size, .flags = flags};
    heap->overflowed |= heap->blocks->len >= heap->most_blocks;
    if (heap->overflowed)
        return;
    g_array_append_val(heap->blocks, block);
    if (heap->blocks->len % (1 << 18) == 0)
        hs_prefer_huge_pages(heap->blocks->data);
}

void hs_heap_add_row(struct hs_heap *heap, uint64_t start, uint64_t size, uint64_t count)
{
    for (uint64_t i = 0; i < count && !heap->overflowed; i++)
        hs_heap_add(heap, start + i * size, size, HS_BLOCK_PACKED);
}

void hs_areas_add(GArray *ranges, uint64_t start, uint64_t end)
{
    struct hs_area range = {start, end};
    g_array_append_val(ranges, range);
}

static void merge_allocators(struct hs_heap *heap)
{
    struct hs_block *blocks = hs_block_at(heap, 0);
    size_t count = heap->blocks->len, split = 1;
    while (split < count && blocks[split - 1].start < blocks[split].start)
        split++;
    if (split >= count)
        return;
    g_autofree struct hs_block *earlier = g_memdup2(blocks, split * sizeof *blocks);
    for (size_t one = 0, other = split, next = 0; one < split; next++)
        blocks[next] = other < count && blocks[other].start < earlier[one].start ? blocks[other++] : earlier[one++];
}

static void add_cluster(struct hs_heap *heap, uint32_t first, uint32_t last)
{
    struct cluster cluster = {.range = {hs_block_at(heap, first)->start, hs_block_range(hs_block_at(heap, last)).end}};
    uint64_t size = cluster.range.end - cluster.range.start;
    while (size >> cluster.shift > last - first + 1)
        cluster.shift++;
    size_t buckets = (size >> cluster.shift) + 2;
    cluster.first = hs_large_array(uint32_t, buckets);
    for (size_t bucket = 0; bucket < buckets; bucket++) {
        uint64_t start = cluster.range.start + (bucket << cluster.shift);
        while (first < last && hs_block_range(hs_block_at(heap, first)).end <= start)
            first++;
        cluster.first[bucket] = first;
    }
    g_array_append_val(heap->clusters, cluster);
    heap->extent = (struct hs_area){hs_block_at(heap, 0)->start, cluster.range.end};
}

void hs_heap_index(struct hs_heap *heap)
{
    g_array_sort(heap->spans, hs_areas_compare);
    g_array_set_size(heap->clusters, 0);
    heap->extent = (struct hs_area){0};
    if (heap->blocks->len == 0)
        return;
    merge_allocators(heap);
    for (uint32_t first = 0, last = 0; last < heap->blocks->len; last++) {
        const struct hs_block *block = hs_block_at(heap, last);
        if (last + 1 == heap->blocks->len || block[1].start > hs_block_range(block).end + CLUSTER_GAP) {
            add_cluster(heap, first, last);
            first = last + 1;
        }
    }
}

bool hs_heap_free_list(struct hs_heap *heap, uint64_t link, uint64_t size, uint64_t *count)
{
    for (; link; link = hs_snapshot_word(heap->snapshot, link), ++*count) {
        struct hs_block *block = hs_heap_block(heap, link);
        if (!block || block->flags & HS_BLOCK_FREE || block->size != size)
            return false;
        block->flags |= HS_BLOCK_FREE;
    }
    return true;
}

void hs_heap_drop_free(struct hs_heap *heap)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < heap->blocks->len; i++)
        if (!(hs_block_at(heap, i)->flags & HS_BLOCK_FREE))
            *hs_block_at(heap, kept++) = *hs_block_at(heap, i);
    g_array_set_size(heap->blocks, kept);
    hs_heap_index(heap);
}

static const uint32_t *bucket_of(const struct hs_heap *heap, uint64_t address)
{
    const struct cluster *cluster = (const struct cluster *)heap->clusters->data;
    for (guint count = heap->clusters->len; count > 1; count -= count / 2)
        if (cluster[count / 2].range.start <= address)
            cluster += count / 2;
    return hs_area_has(cluster->range, address) ? &cluster->first[(address - cluster->range.start) >> cluster->shift]
                                                : NULL;
}

static uint32_t search_bucket(const struct hs_heap *heap, const uint32_t *bucket, uint64_t address)
{
    if (!bucket)
        return HS_NONE;
    uint32_t low = bucket[0], high = bucket[1];
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (hs_block_range(hs_block_at(heap, middle)).end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return hs_area_has(hs_block_range(hs_block_at(heap, low)), address) ? low : HS_NONE;
}

uint32_t hs_heap_search(const struct hs_heap *heap, uint64_t address)
{
    return search_bucket(heap, bucket_of(heap, address), address);
}

void hs_heap_search_batch(const struct hs_heap *heap, const uint64_t *addresses, size_t count, uint32_t *blocks)
{
    const uint32_t *buckets[HS_SEARCH_BATCH];
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(buckets[i] = bucket_of(heap, addresses[i]));
    for (size_t i = 0; i < count; i++) {
        if (buckets[i]) {
            __builtin_prefetch(hs_block_at(heap, buckets[i][0]));
            __builtin_prefetch(hs_block_at(heap, buckets[i][1]));
        }
    }
    for (size_t i = 0; i < count; i++)
        blocks[i] = search_bucket(heap, buckets[i], addresses[i]);
}

struct hs_block *hs_heap_block(const struct hs_heap *heap, uint64_t address)
{
    uint32_t index = hs_heap_find(heap, address);
    return index != HS_NONE && hs_block_at(heap, index)->start == address ? hs_block_at(heap, index) : NULL;
}
