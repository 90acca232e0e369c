/* Counts the resident pages of some areas of a process, from its /proc/PID/pagemap.
 * Cost: it reads at most 512 windows of 512 pages, each in a call of its own, and scales up from those. */
#ifndef HS_LEDGER_PAGES_H
#define HS_LEDGER_PAGES_H

#include <glib.h>
#include <stdint.h>

struct hs_weighed_area {
    uint64_t start, end; /* rounded inwards to whole pages when they are counted */
    double scale;        /* above 1 for a sample that stands for others too */
};

/* Bytes, times each area's scale. */
struct hs_pages {
    uint64_t absent, present;
    uint64_t anonymous; /* of `present`: neither a file's nor shared memory */
    uint64_t exclusive; /* of `anonymous`: mapped by no other process */
};

/* `areas` holds struct hs_weighed_area. */
struct hs_pages hs_pages_count(int page_map, const GArray *areas);

#endif
