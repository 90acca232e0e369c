/* The addresses whose `free` we must see: an exact table behind a filter of counters.
 * Threads: any. An address is added before the host can free it, and removed before the allocator can reuse it. */
#ifndef HS_TABLE_ADDRESSES_H
#define HS_TABLE_ADDRESSES_H

#include "profiler/arch/cpu.h"
#include "profiler/table/table.h"

enum {
    HS_FILTER_BITS = 19,
    HS_FILTER_STRIDE = 256, /* this many bytes in a row have at most two counters */
    HS_FILTER_TAG_BITS = 6,
};

extern HS_HIDDEN uint8_t hs_address_filter[1 << HS_FILTER_BITS];
extern HS_HIDDEN struct hs_table hs_address_table;

/* The factor is small, so that neighbours share a counter (about 280 bytes of heap each) and a cache line of the filter
 * serves 18 KiB of heap. It is odd, so that page-aligned blocks still reach every counter. */
HS_INLINE uint8_t *hs_address_counter(uintptr_t address)
{
    return &hs_address_filter[HS_MULTIPLY_SHIFT(address, 29, 32 - HS_FILTER_BITS)];
}

HS_INLINE uint64_t hs_address_hash(uintptr_t address)
{
    return hs_mix(0, hs_untagged(address));
}

/* A counter of up to three addresses has their number in its top two bits, above the exclusive or of their tags. So
 * whenever one is left, it can turn other addresses away. From the fourth on it is a plain number, until it is 0. */
HS_INLINE uint8_t hs_address_tag(uintptr_t address)
{
    return (uint8_t)(hs_address_hash(address) >> (64 - HS_FILTER_TAG_BITS));
}

/* Never false if an address with the same counter was added. The allocator's own ordering makes a plain read enough. */
HS_INLINE bool hs_address_has_neighbour(const void *address)
{
    return HS_UNLIKELY(*hs_address_counter((uintptr_t)address) != 0);
}

/* Never false for an address that was added. */
HS_INLINE bool hs_address_passes_filter(uintptr_t address)
{
    uint8_t counter = HS_LOAD(*hs_address_counter(address));
    return counter >> HS_FILTER_TAG_BITS == 1 ? (counter ^ hs_address_tag(address)) == 1 << HS_FILTER_TAG_BITS
                                              : counter != 0;
}

/* The same for the fast path, which then reads the counter without a register. */
HS_INLINE bool hs_address_may_matter(const void *address)
{
    return hs_address_has_neighbour(address) && hs_address_passes_filter((uintptr_t)address);
}

/* Values are those of hs_table; look one up with hs_table_find and hs_address_hash. */
bool hs_address_add(uintptr_t address, uint32_t value);
/* False if another thread removed it first. */
bool hs_address_remove(uintptr_t address, uint32_t value);

#endif
