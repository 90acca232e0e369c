#include "profiler/table/addresses.h"

HS_LARGE uint8_t hs_address_filter[1 << HS_FILTER_BITS];
struct hs_table hs_address_table;

/* A counter that fills up stays full. */
HS_INLINE void change_counter(uintptr_t address, int change)
{
    uint8_t *counter = hs_address_counter(address);
    for (uint8_t seen = HS_LOAD(*counter); seen != HS_FILTER_FIRST_TAG - 1;) {
        int count = seen >= HS_FILTER_FIRST_TAG ? 1 : seen;
        if (HS_REPLACE(*counter, seen, count ? (uint8_t)(count + change) : hs_address_tag(address)))
            return;
    }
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
