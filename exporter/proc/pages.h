/* Which private pages a process has written. Reading any other would cost it page tables, and us the time.
 * Cost: from Linux 6.7 on, it follows the pages. Before, it follows the address space, unless an earlier listing leads
 *       to all the pages that the kernel counts. */
#ifndef HS_PROC_PAGES_H
#define HS_PROC_PAGES_H

#include "exporter/proc/maps.h"

struct hs_pages {
    GArray *regions; /* struct hs_region */
    GArray *written; /* struct hs_area, by address; no two meet */
    uint64_t bytes;
};

struct hs_listing {
    pid_t task;                     /* any living thread */
    const struct hs_pages *earlier; /* or NULL */
    bool (*may_go_on)(void *);      /* or NULL. It is asked now and then; after a no, the list is incomplete */
    void *context;
};

bool hs_pages_list(struct hs_pages *pages, const struct hs_listing *listing, GError **error);
void hs_pages_clear(struct hs_pages *pages);
typedef struct hs_pages hs_pages; /* for g_auto */
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hs_pages, hs_pages_clear)

/* Reads the entry of /proc/PID/pagemap for each page of `range`. Gives their number, which is less after a failure. */
size_t hs_pagemap_read(int pagemap, struct hs_area range, uint64_t *entries);

/* False for a page that the process shares with a relative since a fork. */
static inline bool hs_page_is_exclusive(uint64_t entry)
{
    return entry >> 56 & 1;
}

#endif
