#include "profiler/table/addresses.h"

HS_LARGE uint8_t hs_address_filter[1 << HS_FILTER_BITS];
struct hs_table hs_address_table;

enum { TAG_MASK = (1 << HS_FILTER_TAG_BITS) - 1, MOST_TAGGED = UINT8_MAX >> HS_FILTER_TAG_BITS };

/* A plain counter that fills up stays full. */
HS_INLINE uint8_t changed(uint8_t counter, uint8_t tag, int change)
{
    if (counter != 0 && counter <= TAG_MASK)
        return counter == TAG_MASK ? counter : (uint8_t)(counter + change);
    unsigned count = (unsigned)((counter >> HS_FILTER_TAG_BITS) + change);
    return (uint8_t)(count > MOST_TAGGED ? count : count << HS_FILTER_TAG_BITS | ((counter ^ tag) & TAG_MASK));
}

HS_INLINE void change_counter(uintptr_t address, int change)
{
    uint8_t *counter = hs_address_counter(address), seen = HS_LOAD(*counter);
    while (!HS_REPLACE(*counter, seen, changed(seen, hs_address_tag(address), change)))
        continue;
}

/* The counter rises first and falls last, so that a fork in between leaves it too high and never too low. */
bool hs_address_add(uintptr_t address, uint32_t value)
{
    change_counter(address, 1);
    if (hs_table_insert(&hs_address_table, hs_address_hash(address), value))
        return true;
    change_counter(address, -1);
    return false;
}

bool hs_address_remove(uintptr_t address, uint32_t value)
{
    if (!hs_table_remove(&hs_address_table, hs_address_hash(address), value))
        return false;
    change_counter(address, -1);
    return true;
}
