/* The classes of Crystal's objects. An object starts with the number of its class, but a program has no table of those.
 * It has the code that makes each object: that allocates a constant size, and then stores the number. */
#ifndef HS_HOLDERS_LIVE_CRYSTAL_H
#define HS_HOLDERS_LIVE_CRYSTAL_H

#include "exporter/holders/heaps/heap.h"
#include "exporter/holders/holders.h"

struct hs_crystal;

struct hs_crystal_class {
    const char *name; /* lasts as long as `strings` */
    const struct hs_loaded *image;
    unsigned label; /* the caller's; starts as 0 */
};

/* NULL unless the program is Crystal's. */
struct hs_crystal *hs_crystal_new(const struct hs_heap *heap, struct hs_holders *strings);
void hs_crystal_free(struct hs_crystal *crystal);

/* NULL for a block that is no object, such as an array's buffer, or whose class is unknown. */
struct hs_crystal_class *hs_crystal_class_of(struct hs_crystal *crystal, const struct hs_block *block,
                                             uint64_t first_word);

#endif
