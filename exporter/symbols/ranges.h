/* Address ranges that may nest or overlap: add them all, sort once, then look up. */
#ifndef HS_SYMBOLS_RANGES_H
#define HS_SYMBOLS_RANGES_H

#include <glib.h>
#include <stdint.h>

struct hs_range {
    uint64_t start, end;
    const void *item;
    int rank;       /* of ranges that start together, the highest wins */
    uint64_t reach; /* set by sorting: the highest end up to here */
};

GArray *hs_ranges_new(void);
/* An empty range is left out. */
void hs_ranges_add(GArray *ranges, struct hs_range range);
void hs_ranges_sort(GArray *ranges);
/* Of the ranges that cover `address`, the one that starts last; or NULL. */
const struct hs_range *hs_ranges_find(const GArray *ranges, uint64_t address);

#endif
