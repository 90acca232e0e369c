/* What is left of glibc's heap in a core that is cut or does not add up. The arenas may be missing, so each kind of
 * segment is known by its first words, and followed for as long as its chunks join up. */
#include "exporter/holders/heaps/glibc.h"

enum { LEAST_HEAP_ALIGNMENT = 8 << 20, CONVINCING_CHUNKS = 3 };

/* Gives the number of chunks that join up, and moves `chunk` past them. */
static uint64_t follow(struct walk *walk, uint64_t *chunk, uint64_t limit, uint64_t most, bool add_blocks)
{
    uint64_t count = 0;
    for (; count < most; count++) {
        uint64_t size = chunk_size(walk, *chunk), next = *chunk + size;
        if (size < MIN_CHUNK || size % CHUNK_HEADER || *chunk >= limit || size >= limit - *chunk ||
            word(walk, *chunk + CHUNK_SIZE) & IS_MAPPED)
            break;
        uint64_t following = word(walk, next + CHUNK_SIZE);
        if (!following || (!(following & PREVIOUS_IN_USE) && word(walk, next) != size))
            break;
        if (add_blocks && following & PREVIOUS_IN_USE)
            hs_heap_add(walk->heap, *chunk + CHUNK_HEADER, size - HS_WORD, 0);
        *chunk = next;
    }
    return count;
}

static bool starts_chain(struct walk *walk, uint64_t chunk, uint64_t limit, uint64_t length)
{
    return word(walk, chunk + CHUNK_SIZE) & PREVIOUS_IN_USE && follow(walk, &chunk, limit, length, false) == length;
}

/* The last chunk is the top one, unless the chain is cut or broken. Then the rest is searched like any other mapping.
 */
static uint64_t add_chain(struct walk *walk, uint64_t start, uint64_t chunk, uint64_t limit)
{
    guint first = walk->heap->blocks->len;
    follow(walk, &chunk, limit, UINT64_MAX, true);
    if (first < walk->heap->blocks->len)
        g_array_append_val(walk->segments,
                           ((struct segment){.first_chunk = hs_block_at(walk->heap, first)->start - CHUNK_HEADER}));
    uint64_t size = chunk_size(walk, chunk);
    uint64_t end = size <= limit - chunk && (chunk + size) % HS_PAGE == 0 && size ? chunk + size : chunk + HS_WORD;
    hs_areas_add(walk->heap->spans, start, end);
    return end;
}

/* The first heap of an arena has the arena in it, whose size depends on the version. */
static uint64_t try_heap(struct walk *walk, uint64_t page, uint64_t limit)
{
    uint64_t arena = word(walk, page), size = word(walk, page + HEAP_SIZE), header = arena % HS_PAGE;
    if (page % LEAST_HEAP_ALIGNMENT || !header || header > LARGEST_HEAP_HEADER ||
        (arena - header) % LEAST_HEAP_ALIGNMENT || !size || size % HS_PAGE || size > limit - page)
        return 0;
    static const uint64_t shifts[] = {0, HS_WORD, WITHOUT_FAST_BINS};
    for (size_t i = 0; i < G_N_ELEMENTS(shifts); i++) {
        uint64_t chunk =
            round_up(arena == page + header ? arena + ARENA_BYTES - shifts[i] : page + header, CHUNK_HEADER);
        if (starts_chain(walk, chunk, page + size, 1))
            return add_chain(walk, page, chunk, page + size);
    }
    return 0;
}

static uint64_t try_mapped(struct walk *walk, uint64_t page, uint64_t limit)
{
    walk->shift = word(walk, page + CHUNK_SIZE) % HS_PAGE == IS_MAPPED ? 0 : WITHOUT_FAST_BINS;
    struct segment segment = hs_glibc_mapped_chunk(walk, page);
    if (!segment.mapped || segment.range.end > limit)
        return 0;
    hs_glibc_add_mapped_block(walk, &segment);
    return segment.range.end;
}

void hs_glibc_add_remains(struct walk *walk)
{
    const struct hs_snapshot *snapshot = walk->heap->snapshot;
    g_autoptr(GArray) anonymous = g_array_new(false, false, sizeof(struct hs_area));
    for (guint i = 0; i < snapshot->regions->len; i++)
        if (g_array_index(snapshot->regions, struct hs_region, i).anonymous)
            hs_areas_extend(anonymous, g_array_index(snapshot->regions, struct hs_region, i).range);
    /* In a static program, the main arena starts in the middle of a page. */
    uint64_t first_break = round_up(walk->parameters.first_break, CHUNK_HEADER), page = 0;
    for (guint i = 0; i < snapshot->runs->len; i++) {
        struct hs_area run = g_array_index(snapshot->runs, struct hs_run, i).range;
        for (page = MAX(page, run.start); page < run.end;) {
            const struct hs_area *around = hs_areas_find(anonymous, page);
            uint64_t end = 0, chunk = first_break - page < HS_PAGE ? first_break : page;
            if (around && !hs_areas_find(walk->heap->images->all, page)) {
                end = try_heap(walk, page, around->end) ?: try_mapped(walk, page, around->end);
                if (!end && (chunk != page || word(walk, page) == 0) &&
                    starts_chain(walk, chunk, around->end, CONVINCING_CHUNKS))
                    end = add_chain(walk, chunk, chunk, around->end);
            }
            page = end ? round_up(end, HS_PAGE) : page + HS_PAGE;
        }
    }
    hs_heap_index(walk->heap);
}
