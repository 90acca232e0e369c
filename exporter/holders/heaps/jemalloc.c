/* jemalloc 5.3 on 64-bit machines: include/jemalloc/internal/edata.h, rtree.h, base.h and cache_bin.h.
 * Where its larger structures have their fields depends on how it was built, so those are found by shape. */
#include <inttypes.h>
#include <string.h>

#include "exporter/holders/heaps/allocators.h"

enum {
    /* edata_t, which describes an extent */
    EXTENT_ADDRESS = 8,
    EXTENT_SIZE = 16,
    EXTENT_BITMAP = 64,
    EXTENT_ALIGNMENT = 128,
    ARENA_BITS = 12,
    SLAB_BIT = 12,
    STATE_SHIFT = 17,
    STATE_BITS = 3,
    CLASS_SHIFT = 20,
    CLASS_BITS = 8,
    FREE_COUNT_SHIFT = CLASS_SHIFT + CLASS_BITS,
    SMALLEST_CLASS = 8,

    /* base_block_t, which holds jemalloc's own data: a size, a link, and an extent for what is left of it */
    BASE_REST = 16,

    /* cache_bin_t: the top of a stack of free blocks, a count, then the low 16 bits of three more places in it */
    BIN_LIMITS = 16,
    BIN_BYTES = 24,
    MOST_BINS = 128,
    DESCRIPTOR_BINS = 16, /* cache_bin_array_descriptor_t, after the links of its ring */

    MOST_ARENAS = (1 << ARENA_BITS) - 1,
    ARENA_SEARCH_BYTES = 128 << 10,
    LARGEST_TRIED = 1 << 20,
    MOST_TRIES = 64,
};

/* The radix tree from pages to extents. Its shape follows from the size of pages and of addresses on the machine that
 * built the library: 48 bits, or 57, as for Debian 13's. */
static const struct tree {
    unsigned page_shift, middle_bits, leaf_bits, entry_bytes;
} trees[] = {{12, 0, 18, 8}, {14, 0, 17, 8}, {16, 0, 16, 8}, {12, 15, 15, 16}};

struct extent {
    struct hs_area range;
    uint64_t descriptor;
};

struct bin {
    struct hs_area room;
    uint64_t top;
};

struct walk {
    struct hs_heap *heap;
    struct hs_loaded *image;
    struct tree tree;
    uint64_t sizes;  /* the address of sz_index2size_tab */
    GArray *extents; /* struct extent */
    uint64_t active_pages[MOST_ARENAS + 1];
};

static uint64_t word(const struct walk *walk, uint64_t address)
{
    return hs_snapshot_word(walk->heap->snapshot, address);
}

static uint64_t low_bits(uint64_t value, unsigned count)
{
    return value & ((UINT64_C(1) << count) - 1);
}

static uint64_t bits_of(const struct walk *walk, const struct extent *extent, unsigned shift, unsigned count)
{
    return low_bits(word(walk, extent->descriptor) >> shift, count);
}

static uint64_t class_size(const struct walk *walk, const struct extent *extent)
{
    return word(walk, walk->sizes + HS_WORD * bits_of(walk, extent, CLASS_SHIFT, CLASS_BITS));
}

/* The classes start 8, 16, and go on in steps of 8 or 16; the last is seven times 2^60. */
static bool find_sizes(struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->image->range); hs_snapshot_next(walk->heap->snapshot, &at);) {
        if (at.value != SMALLEST_CLASS || word(walk, at.address + HS_WORD) != 2 * SMALLEST_CLASS)
            continue;
        uint64_t last = at.address;
        while (word(walk, last + HS_WORD) > word(walk, last) && word(walk, last + HS_WORD) <= 2 * word(walk, last))
            last += HS_WORD;
        if (word(walk, last) >= UINT64_C(7) << 60) {
            walk->sizes = at.address;
            hs_areas_add(walk->heap->bookkeeping, at.address, last);
            return true;
        }
    }
    return false;
}

static uint64_t descriptor_in(uint64_t entry)
{
    return entry & ((UINT64_C(1) << HS_ADDRESS_BITS) - EXTENT_ALIGNMENT);
}

/* The root of the tree is the variable that leads from an extent's address back to its descriptor. */
static uint64_t root_that_maps(struct walk *walk, const GArray *bases, uint64_t descriptor)
{
    for (struct hs_cursor at = hs_cursor_over(walk->image->range); hs_snapshot_next(walk->heap->snapshot, &at);) {
        if (!at.value || !hs_areas_find(bases, at.value))
            continue;
        for (const struct tree *tree = trees; tree < trees + G_N_ELEMENTS(trees); tree++) {
            uint64_t page = word(walk, descriptor + EXTENT_ADDRESS) >> tree->page_shift, leaf = at.value;
            if (tree->middle_bits)
                leaf = word(walk, leaf + HS_WORD * low_bits(page >> tree->leaf_bits, tree->middle_bits));
            walk->tree = *tree;
            if (descriptor_in(word(walk, leaf + tree->entry_bytes * low_bits(page, tree->leaf_bits))) == descriptor)
                return at.address - HS_WORD * (page >> (tree->leaf_bits + tree->middle_bits));
        }
    }
    return 0;
}

/* Tries what looks like the descriptor of an extent in use. */
static uint64_t find_root(struct walk *walk, const GArray *bases)
{
    int tries = 0;
    for (guint i = 0; i < bases->len; i++) {
        for (struct hs_cursor at = hs_cursor_over(g_array_index(bases, struct hs_area, i));
             tries < MOST_TRIES && hs_snapshot_next(walk->heap->snapshot, &at);) {
            if (at.address % EXTENT_ALIGNMENT || !at.value || low_bits(at.value >> STATE_SHIFT, STATE_BITS))
                continue;
            uint64_t start = word(walk, at.address + EXTENT_ADDRESS), size = word(walk, at.address + EXTENT_SIZE);
            if (size < HS_PAGE || size > LARGEST_TRIED || hs_areas_find(bases, start) ||
                !hs_areas_find(walk->heap->snapshot->regions, start))
                continue;
            tries++;
            uint64_t root = root_that_maps(walk, bases, at.address);
            if (root)
                return root;
        }
    }
    return 0;
}

/* A leaf has an entry for the first page of each extent, and for some others. */
static void read_leaf(struct walk *walk, uint64_t leaf, uint64_t first_page)
{
    uint64_t page_size = UINT64_C(1) << walk->tree.page_shift, entry_bytes = walk->tree.entry_bytes;
    for (struct hs_cursor at = hs_cursor_over((struct hs_area){leaf, leaf + (entry_bytes << walk->tree.leaf_bits)});
         hs_snapshot_next(walk->heap->snapshot, &at);) {
        uint64_t descriptor = descriptor_in(at.value),
                 start = (first_page + (at.address - leaf) / entry_bytes) * page_size;
        if (!descriptor || (at.address - leaf) % entry_bytes ||
            (word(walk, descriptor + EXTENT_ADDRESS) & -page_size) != start)
            continue;
        struct extent extent = {{start, start + (word(walk, descriptor + EXTENT_SIZE) & -page_size)}, descriptor};
        if (extent.range.end > start && extent.range.end >> HS_ADDRESS_BITS == 0)
            g_array_append_val(walk->extents, extent);
    }
}

static void find_extents(struct walk *walk, uint64_t root)
{
    struct hs_snapshot *snapshot = walk->heap->snapshot;
    struct tree tree = walk->tree;
    unsigned root_bits = HS_ADDRESS_BITS - tree.page_shift - tree.leaf_bits - tree.middle_bits;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (struct hs_cursor top = hs_cursor_over((struct hs_area){root, root + ((uint64_t)HS_WORD << root_bits)});
         hs_snapshot_next(snapshot, &top);) {
        if (!top.value)
            continue;
        /* Without a middle level, the word in the root stands for one. */
        uint64_t middle = tree.middle_bits ? top.value : top.address,
                 key = (top.address - root) / HS_WORD << tree.middle_bits;
        for (struct hs_cursor at =
                 hs_cursor_over((struct hs_area){middle, middle + ((uint64_t)HS_WORD << tree.middle_bits)});
             hs_snapshot_next(snapshot, &at);)
            if (at.value && g_hash_table_add(seen, GSIZE_TO_POINTER(at.value)))
                read_leaf(walk, at.value, (key + (at.address - middle) / HS_WORD) << tree.leaf_bits);
    }
}

static GArray *find_bases(const struct walk *walk)
{
    GArray *bases = g_array_new(false, false, sizeof(struct hs_area));
    const GArray *runs = walk->heap->snapshot->runs;
    uint64_t page = 0;
    for (guint i = 0; i < runs->len; i++) {
        struct hs_area run = g_array_index(runs, struct hs_run, i).range;
        for (page = MAX(page, run.start); page < run.end; page += HS_PAGE) {
            uint64_t size = word(walk, page), rest = word(walk, page + BASE_REST + EXTENT_ADDRESS);
            if (size % HS_PAGE || size >> HS_ADDRESS_BITS || rest <= page || rest > page + size ||
                rest + word(walk, page + BASE_REST + EXTENT_SIZE) != page + size)
                continue;
            hs_areas_add(bases, page, page + size);
            page += size - HS_PAGE;
        }
    }
    return bases;
}

/* A set bit is a free region. */
static bool add_slab(struct walk *walk, const struct extent *slab)
{
    uint64_t size = class_size(walk, slab), count = size ? (slab->range.end - slab->range.start) / size : 0;
    uint64_t most = (UINT64_C(1) << walk->tree.page_shift) / SMALLEST_CLASS, free_count = 0, bitmap = 0;
    if (count == 0 || count > most)
        return false;
    for (uint64_t i = 0; i < count; i++, bitmap >>= 1) {
        if (i % 64 == 0)
            bitmap = word(walk, slab->descriptor + EXTENT_BITMAP + i / 64 * HS_WORD);
        if (bitmap & 1)
            free_count++;
        else
            hs_heap_add(walk->heap, slab->range.start + i * size, size, HS_BLOCK_PACKED);
    }
    return free_count == bits_of(walk, slab, FREE_COUNT_SHIFT, g_bit_storage(most));
}

static bool is_large(const struct walk *walk, const struct extent *extent)
{
    return !bits_of(walk, extent, STATE_SHIFT, STATE_BITS) && !bits_of(walk, extent, SLAB_BIT, 1);
}

/* By default a large extent has a spare page, and its block starts at a random place in the first. */
static uint64_t large_padding(const struct walk *walk)
{
    for (guint i = 0; i < walk->extents->len; i++) {
        const struct extent *extent = &g_array_index(walk->extents, struct extent, i);
        if (is_large(walk, extent) && (word(walk, extent->descriptor + EXTENT_ADDRESS) != extent->range.start ||
                                       extent->range.end - extent->range.start > class_size(walk, extent)))
            return UINT64_C(1) << walk->tree.page_shift;
    }
    return 0;
}

static bool add_blocks(struct walk *walk, GError **error)
{
    uint64_t padding = large_padding(walk), end = 0;
    for (guint i = 0; i < walk->extents->len; i++) {
        const struct extent *extent = &g_array_index(walk->extents, struct extent, i);
        uint64_t size = extent->range.end - extent->range.start;
        if (extent->range.start < end)
            return hs_fail(error, "jemalloc's extents overlap at 0x%" PRIx64, extent->range.start);
        end = extent->range.end;
        hs_areas_extend(walk->heap->spans, extent->range);
        if (bits_of(walk, extent, STATE_SHIFT, STATE_BITS))
            continue;
        walk->active_pages[bits_of(walk, extent, 0, ARENA_BITS)] += size >> walk->tree.page_shift;
        /* From 5.3.1 on, a large block need not fill its class. */
        uint64_t usable = MIN(class_size(walk, extent), size - padding);
        if (is_large(walk, extent) && usable)
            hs_heap_add(walk->heap, word(walk, extent->descriptor + EXTENT_ADDRESS), usable, HS_BLOCK_PACKED);
        else if (!add_slab(walk, extent))
            return hs_fail(error, "jemalloc's slab at 0x%" PRIx64 " does not add up", extent->range.start);
    }
    return true;
}

static bool counts_active_pages(const struct walk *walk, uint64_t arenas, uint64_t offset)
{
    for (int i = 0; i < MOST_ARENAS; i++) {
        uint64_t arena = word(walk, arenas + HS_WORD * i);
        if ((arena ? word(walk, arena + offset) : 0) != walk->active_pages[i])
            return false;
    }
    return true;
}

/* The array of arenas, each of which counts its active pages after a pointer to a variable that all share. It is found
 * only if every count is the walk's. */
static uint64_t find_arenas(const struct walk *walk, const GArray *bases)
{
    struct hs_snapshot *snapshot = walk->heap->snapshot;
    for (struct hs_cursor arenas = hs_cursor_over(walk->image->range); hs_snapshot_next(snapshot, &arenas);) {
        if (!hs_areas_find(bases, arenas.value))
            continue;
        struct hs_area first = {arenas.value, arenas.value + ARENA_SEARCH_BYTES};
        for (struct hs_cursor at = hs_cursor_over(first); hs_snapshot_next(snapshot, &at);)
            if (hs_area_has(walk->image->range, at.value) &&
                counts_active_pages(walk, arenas.address, at.address + HS_WORD - first.start))
                return arenas.address;
    }
    return 0;
}

/* A stack grows down, from the end of its room. All zeros if the words cannot be a bin's. */
static struct bin read_bin(const struct walk *walk, uint64_t address)
{
    uint64_t top = word(walk, address), limits = word(walk, address + BIN_LIMITS);
    uint16_t empty = (uint16_t)(limits >> 32), cached = (uint16_t)(empty - top);
    uint16_t low_water = (uint16_t)(empty - limits), room = (uint16_t)(empty - (limits >> 16));
    if (!room || (top | cached | low_water | room) % HS_WORD || cached > room || low_water > room ||
        !hs_areas_find(walk->heap->spans, top))
        return (struct bin){0};
    return (struct bin){{top + cached - room, top + cached}, top};
}

/* To its slab, a block in a thread's cache looks used. False if there is no bin at that address. Any two pointers look
 * like one now and then, but the stacks of true neighbours meet. */
static bool empty_bin(struct walk *walk, uint64_t address)
{
    struct bin bin = read_bin(walk, address);
    if (!bin.top || (read_bin(walk, address + BIN_BYTES).room.start != bin.room.end &&
                     read_bin(walk, address - BIN_BYTES).room.end != bin.room.start))
        return false;
    uint32_t stack = hs_heap_find(walk->heap, bin.room.start);
    if (stack != HS_NONE)
        hs_block_at(walk->heap, stack)->flags |= HS_BLOCK_FREE; /* it is not the program's */
    for (uint64_t entry = bin.top; entry < bin.room.end; entry += HS_WORD) {
        struct hs_block *block = hs_heap_block(walk->heap, word(walk, entry));
        if (block)
            block->flags |= HS_BLOCK_FREE;
    }
    return true;
}

static void empty_caches_of_threads(struct walk *walk)
{
    uint64_t leaf_span = UINT64_C(1) << (walk->tree.page_shift + walk->tree.leaf_bits);
    for (guint i = 0; i < walk->heap->locals->len; i++) {
        const struct hs_locals *locals = &g_array_index(walk->heap->locals, struct hs_locals, i);
        for (struct hs_cursor at = hs_cursor_over(locals->range);
             locals->image == walk->image && hs_snapshot_next(walk->heap->snapshot, &at);)
            if (at.value && !empty_bin(walk, at.address) && at.value % leaf_span == 0)
                hs_cursor_clear(&at); /* the key of a leaf, which may fall in a block */
    }
}

/* If it keeps statistics, each arena has a ring of its caches. That also has those that the program made itself, and
 * those of threads that a fork left behind. */
static void empty_caches_of_arena(struct walk *walk, uint64_t arena, GHashTable *seen)
{
    for (struct hs_cursor at = hs_cursor_over((struct hs_area){arena, arena + ARENA_SEARCH_BYTES});
         hs_snapshot_next(walk->heap->snapshot, &at);) {
        for (uint64_t member = at.value; member && word(walk, word(walk, member) + HS_WORD) == member &&
                                         g_hash_table_add(seen, GSIZE_TO_POINTER(member));
             member = word(walk, member)) {
            uint64_t bins = word(walk, member + DESCRIPTOR_BINS);
            for (int i = 0; i < MOST_BINS && empty_bin(walk, bins + BIN_BYTES * i);)
                i++;
        }
    }
}

/* It is among the constants, as in "5.3.0-0-g54eaed1d". */
static char *find_version(const struct hs_loaded *image)
{
    enum { PIECE = 1 << 16, OVERLAP = 32 };
    g_autoptr(GRegex) pattern = g_regex_new("(?<![\\d.])[0345]\\.\\d\\.\\d(?=-\\d+-g)", G_REGEX_RAW, 0, NULL);
    g_autofree char *piece = g_malloc(PIECE + OVERLAP);
    for (uint64_t start = image->range.start; start < image->range.end; start += PIECE) {
        size_t size = MIN(PIECE + OVERLAP, image->range.end - start);
        /* Old linkers leave gaps between segments. */
        while (size && !hs_images_read(image->images, start, piece, size))
            size = (size - 1) / HS_PAGE * HS_PAGE;
        g_autoptr(GMatchInfo) match = NULL;
        if (memmem(piece, size, "-g", 2) && g_regex_match_full(pattern, piece, (gssize)size, 0, 0, &match, NULL))
            return g_match_info_fetch(match, 0);
    }
    return NULL;
}

bool hs_check_jemalloc(const struct hs_loaded *image, GError **error)
{
    g_autofree char *version = find_version(image);
    return (version && g_str_has_prefix(version, "5.3.")) ||
           hs_fail_usage(error, "it allocates with jemalloc %s (in %s), and only 5.3 is known",
                         version ?: "of an unknown version", image->name);
}

bool hs_walk_jemalloc(struct hs_heap *heap, struct hs_loaded *image, GError **error)
{
    g_autoptr(GArray) extents = g_array_new(false, false, sizeof(struct extent));
    g_autofree struct walk *walk = g_new(struct walk, 1);
    *walk = (struct walk){.heap = heap, .image = image, .extents = extents};
    g_autoptr(GArray) bases = find_sizes(walk) ? find_bases(walk) : NULL;
    uint64_t root = bases ? find_root(walk, bases) : 0;
    if (!root)
        return hs_fail_usage(error, "it allocates with a jemalloc (in %s) whose layout is unknown", image->name);
    find_extents(walk, root);
    if (!add_blocks(walk, error))
        return false;
    uint64_t arenas = find_arenas(walk, bases);
    if (!arenas)
        return hs_fail(error, "jemalloc's arenas count other pages than its extents have");
    g_array_append_vals(heap->spans, bases->data, bases->len);
    hs_heap_index(heap);
    empty_caches_of_threads(walk);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < MOST_ARENAS; i++)
        if (word(walk, arenas + HS_WORD * i))
            empty_caches_of_arena(walk, word(walk, arenas + HS_WORD * i), seen);
    hs_heap_drop_free(heap);
    return true;
}
