/* A range of addresses. */
#ifndef HS_BASE_AREA_H
#define HS_BASE_AREA_H

#include <stdbool.h>
#include <stdint.h>

struct hs_area {
    uint64_t start, end;
};

static inline bool hs_area_has(struct hs_area range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

#endif
