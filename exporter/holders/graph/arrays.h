/* Arrays with an element for each block. They are read in no order, so huge pages make that several times faster. */
#ifndef HS_HOLDERS_GRAPH_ARRAYS_H
#define HS_HOLDERS_GRAPH_ARRAYS_H

#include <glib.h>
#include <malloc.h>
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

#endif
