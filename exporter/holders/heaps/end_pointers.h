/* Where blocks are packed, a pointer just past the end of one is also a pointer to the next. */
#ifndef HS_HOLDERS_HEAPS_END_POINTERS_H
#define HS_HOLDERS_HEAPS_END_POINTERS_H

#include "exporter/holders/heaps/heap.h"

/* Finds the three words of a vector (its start, its end, the end of its room) where the last is the end of the first's
 * block. They may still be true pointers, so in the snapshot it only moves them to the next block's last byte, where
 * hs_may_be_end_pointer knows them. */
void hs_mark_end_pointers(struct hs_heap *heap);

#endif
