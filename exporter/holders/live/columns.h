/* Finds fields that hold numbers which look like addresses.
 *
 * A 32-bit field and its padding make such a word when the padding keeps the top half of an old pointer, and a heap
 * starts just above a multiple of 4 GiB, as one of glibc's arenas in 64 does. In a heap below 4 GiB any number can.
 * One word cannot be told from a pointer, but a column can: the words at one offset of all blocks of one label.
 * Pointers keep to one place in their targets, and numbers fall anywhere. */
#ifndef HS_HOLDERS_LIVE_COLUMNS_H
#define HS_HOLDERS_LIVE_COLUMNS_H

#include "exporter/holders/graph/graph.h"

struct hs_columns;

struct hs_columns *hs_columns_new(void);

/* Whether the low half of `word` is small enough for a count or a key. */
static inline bool hs_may_be_padded_number(uint64_t word)
{
    return (uint32_t)word < 64 << 20;
}

/* Notes that `edge` came from such a word, at `offset` in its block, which points to `place` in its target.
 * A word that points between the blocks has the edge HS_NONE, and its misalignment for a place. */
void hs_columns_note(struct hs_columns *columns, unsigned label, uint64_t offset, uint64_t place, uint32_t edge);

/* Makes the edges of the columns of numbers doubtful, and frees `columns`. */
void hs_columns_finish(struct hs_columns *columns, struct hs_digraph *graph);

#endif
