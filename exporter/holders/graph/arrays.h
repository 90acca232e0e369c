/* Arrays with an element for each block. They are read in no order, so huge pages make that several times faster. */
#ifndef HS_HOLDERS_GRAPH_ARRAYS_H
#define HS_HOLDERS_GRAPH_ARRAYS_H

#include <glib.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

#include "exporter/arch/cpu.h"

/* Returns `array`, which is from malloc. The advice covers its whole mapping, so that realloc can still move that. */
static inline void *hs_prefer_huge_pages(void *array)
{
    size_t size = malloc_usable_size(array), into_page = (uintptr_t)array % HS_PAGE;
    if (size >= 4 << 20)
        madvise((char *)array - into_page, into_page + size, MADV_HUGEPAGE);
    return array;
}

/* Zeroed; free it with g_free. */
#define hs_large_array(type, count) ((type *)hs_prefer_huge_pages(g_new0(type, count)))

/* A bit for each block stays in the cache, where a byte would not. */
static inline uint64_t *hs_bits_new(size_t count)
{
    return g_new0(uint64_t, count / 64 + 1);
}

static inline bool hs_bit_is_set(const uint64_t *bits, uint32_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline void hs_bit_set(uint64_t *bits, uint32_t index)
{
    bits[index / 64] |= UINT64_C(1) << index % 64;
}

#endif
