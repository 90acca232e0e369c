#ifndef HS_BASE_HASH_H
#define HS_BASE_HASH_H

#include <stdint.h>

/* Adds a number to a hash of a sequence. The high bits of the result are the better mixed. */
static inline uint64_t hs_mix(uint64_t hash, uint64_t number)
{
    return (hash * UINT64_C(0xd6e8feb86659fd93) ^ hash >> 32 ^ number) * UINT64_C(0x9e3779b97f4a7c15);
}

#endif
