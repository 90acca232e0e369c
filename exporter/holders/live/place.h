/* The part of an edge's place that says where it starts: the offset of a word, or the step of an exact reference. */
#ifndef HS_HOLDERS_LIVE_PLACE_H
#define HS_HOLDERS_LIVE_PLACE_H

#include "exporter/holders/graph/graph.h"

/* A word too far into its block for a place is in an array. Its offset is lessened by a multiple of HS_WRAP_WORDS,
 * which keeps its position within an element of 1 to 16 words, and of many other sizes. */
enum { HS_PLACE_LIMIT = 1 << (32 - HS_INSET_BITS), HS_WRAP_WORDS = 720720 };
enum { HS_FAR_WORDS = HS_PLACE_LIMIT - HS_WRAP_WORDS };

static inline uint32_t hs_place_of_word(uint64_t offset, uint64_t inset)
{
    uint64_t words = offset / HS_WORD;
    if (words >= HS_FAR_WORDS)
        words = HS_FAR_WORDS + (words - HS_FAR_WORDS) % HS_WRAP_WORDS;
    return (uint32_t)(words << HS_INSET_BITS | MIN(inset, HS_DEEP_INSET));
}

static inline uint64_t hs_place_offset(uint32_t place)
{
    return (uint64_t)(place >> HS_INSET_BITS) * HS_WORD;
}

/* Whether the offset is right for telling the field of an element of that size. */
static inline bool hs_place_fits(uint32_t place, uint64_t element_bytes)
{
    return place >> HS_INSET_BITS < HS_FAR_WORDS || (element_bytes && HS_WRAP_WORDS * HS_WORD % element_bytes == 0);
}

static inline uint32_t hs_place_of_step(uint32_t step)
{
    return step < HS_PLACE_LIMIT ? step << HS_INSET_BITS : 0;
}

static inline uint32_t hs_place_step(uint32_t place)
{
    return place >> HS_INSET_BITS;
}

#endif
