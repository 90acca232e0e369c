#include "exporter/proc/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "exporter/base/kernel_file.h"

/* Bits of /proc/PID/pagemap. */
#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_OF_FILE (UINT64_C(1) << 61)

/* PAGEMAP_SCAN of linux/fs.h, which older headers lack. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, results, result_room, most_pages;
    uint64_t inverted, required, any_of, reported;
};
struct scan_result {
    struct hs_area range;
    uint64_t categories;
};
enum { SCAN_OF_FILE = 4, SCAN_PRESENT = 8, SCAN_SWAPPED = 16, SCAN_ZERO_PAGE = 32 };
#define SCAN _IOWR('f', 16, struct scan_request)

enum {
    SCAN_RESULTS = 512,
    SCAN_PAGES = 1 << 18,
    WINDOW_PAGES = 1 << 13, /* whose entries are read at once */
    VAST_WINDOWS = 8,
};

struct lister {
    const struct hs_listing *listing;
    int pagemap;
    GArray *found; /* struct hs_area, in any order */
    char *smaps;   /* read when first needed */
    const char *smaps_rest;
    bool cannot_scan, given_up;
};

/* The pages of a region that are still to be found. */
struct missing {
    int64_t pages, shared;
};

static bool goes_on(struct lister *lister)
{
    const struct hs_listing *listing = lister->listing;
    lister->given_up |= listing->may_go_on && !listing->may_go_on(listing->context);
    return !lister->given_up;
}

/* The kernel skips what has no page table. Gives what is left to search, if it does not know the request. */
static struct hs_area scan_region(struct lister *lister, const struct hs_region *region)
{
    struct scan_result results[SCAN_RESULTS] = {0};
    /* To ask whether a page is a file's makes the scan four times as slow. */
    uint64_t unwanted = SCAN_ZERO_PAGE | (region->anonymous ? 0 : SCAN_OF_FILE);
    struct scan_request request = {.size = sizeof request,
                                   .start = region->range.start,
                                   .end = region->range.end,
                                   .results = (uintptr_t)results,
                                   .result_room = SCAN_RESULTS,
                                   .most_pages = SCAN_PAGES,
                                   .inverted = unwanted,
                                   .required = unwanted,
                                   .any_of = SCAN_PRESENT | SCAN_SWAPPED,
                                   .reported = SCAN_PRESENT};
    do {
        int count = ioctl(lister->pagemap, SCAN, &request);
        if (count < 0) {
            lister->cannot_scan = true;
            return (struct hs_area){request.start, request.end};
        }
        for (int i = 0; i < count; i++) {
            hs_areas_extend(lister->found, results[i].range);
            request.walk_end = MAX(request.walk_end, results[i].range.end);
        }
        request.start = request.walk_end;
    } while (request.start < request.end && goes_on(lister));
    return (struct hs_area){0};
}

size_t hs_pagemap_read(int pagemap, struct hs_area range, uint64_t *entries)
{
    ssize_t got = pread(pagemap, entries, (range.end - range.start) / HS_PAGE * sizeof *entries,
                        (off_t)(range.start / HS_PAGE * sizeof *entries));
    return got > 0 ? (size_t)got / sizeof *entries : 0;
}

static void read_window(struct lister *lister, struct hs_area region, uint64_t window, struct missing *missing)
{
    uint64_t entries[WINDOW_PAGES], start = region.start + window * WINDOW_PAGES * HS_PAGE;
    struct hs_area range = {start, MIN(start + WINDOW_PAGES * HS_PAGE, region.end)};
    for (size_t i = 0, count = hs_pagemap_read(lister->pagemap, range, entries); i < count; i++) {
        if (!(entries[i] & (ENTRY_PRESENT | ENTRY_SWAPPED)) || entries[i] & ENTRY_OF_FILE)
            continue;
        hs_areas_extend(lister->found, (struct hs_area){start + i * HS_PAGE, start + (i + 1) * HS_PAGE});
        /* The page of zeros looks like a shared one here, and smaps does not count it. */
        if (hs_page_is_exclusive(entries[i]) || entries[i] & ENTRY_SWAPPED || missing->shared-- > 0)
            missing->pages--;
    }
}

static int64_t pages_in(const char *description, const char *key)
{
    return (int64_t)(hs_kernel_number(description, key, 0) * 1024 / HS_PAGE);
}

/* Call it for regions in order of address. */
static struct missing count_pages(struct lister *lister, struct hs_area region)
{
    if (!lister->smaps)
        lister->smaps_rest = lister->smaps = hs_kernel_text("/proc/%d/smaps", lister->listing->task);
    g_autofree char *heading = g_strdup_printf("\n%08" PRIx64 "-%08" PRIx64 " ", region.start, region.end);
    const char *start = strstr(lister->smaps_rest, heading), *end = start ? strstr(start, "\nVmFlags:") : NULL;
    if (!end)
        return (struct missing){.pages = INT64_MAX};
    lister->smaps_rest = end;
    g_autofree char *text = g_strndup(start, (size_t)(end - start));
    int64_t shared = pages_in(text, "Shared_Clean:") + pages_in(text, "Shared_Dirty:");
    /* Shared pages cannot be told from pages of zeros, so only a full search proves where they all are. */
    return (struct missing){pages_in(text, "Anonymous:") + pages_in(text, "Swap:") +
                                pages_in(text, "Private_Hugetlb:") + pages_in(text, "Shared_Hugetlb:"),
                            lister->listing->earlier ? shared : 0};
}

static bool had_pages(const struct hs_pages *earlier, struct hs_area range)
{
    guint index = hs_areas_search(earlier->written, range.start);
    return index < earlier->written->len && g_array_index(earlier->written, struct hs_area, index).start < range.end;
}

/* Looks in and beside the windows that had pages, and then in the others until none is missing. */
static void search_region(struct lister *lister, struct hs_area region)
{
    const struct hs_pages *earlier = lister->listing->earlier;
    uint64_t size = WINDOW_PAGES * HS_PAGE, windows = (region.end - region.start + size - 1) / size;
    struct missing missing =
        windows < VAST_WINDOWS ? (struct missing){.pages = INT64_MAX} : count_pages(lister, region);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    uint64_t window = 0;
    for (guint i = earlier ? hs_areas_search(earlier->written, region.start) : 0; earlier && i < earlier->written->len;
         i++) {
        struct hs_area area = g_array_index(earlier->written, struct hs_area, i);
        if (area.start >= region.end)
            break;
        window = MAX(window, (MAX(area.start, region.start + size) - region.start) / size - 1);
        for (; window < MIN((area.end - region.start) / size + 2, windows) && goes_on(lister); window++) {
            read_window(lister, region, window, &missing);
            g_hash_table_add(seen, GSIZE_TO_POINTER(window));
        }
    }
    for (window = 0; window < windows && missing.pages > 0 && goes_on(lister); window++)
        if (!g_hash_table_contains(seen, GSIZE_TO_POINTER(window)))
            read_window(lister, region, window, &missing);
}

/* A mapped file may have any number of pages present. */
static bool is_still_unwritten_file(const struct hs_pages *earlier, const struct hs_region *region)
{
    const struct hs_region *was = earlier ? hs_areas_find(earlier->regions, region->range.start) : NULL;
    return was && !region->anonymous && !region->writable && was->readable && !was->writable &&
           was->range.end == region->range.end && g_str_equal(was->path, region->path) &&
           !had_pages(earlier, region->range);
}

bool hs_pages_list(struct hs_pages *pages, const struct hs_listing *listing, GError **error)
{
    *pages = (struct hs_pages){.regions = hs_regions_read(listing->task, error)};
    if (!pages->regions)
        return false;
    g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", listing->task);
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct hs_area));
    struct lister lister = {.listing = listing, .pagemap = open(path, O_RDONLY | O_CLOEXEC), .found = found};
    if (lister.pagemap < 0)
        return hs_fail_access(error, listing->task, errno);
    for (guint i = 0; i < pages->regions->len && goes_on(&lister); i++) {
        const struct hs_region *region = &g_array_index(pages->regions, struct hs_region, i);
        if (!region->readable || region->shared || g_str_has_prefix(region->path, "[v") ||
            is_still_unwritten_file(listing->earlier, region))
            continue;
        struct hs_area rest = lister.cannot_scan ? region->range : scan_region(&lister, region);
        if (rest.end)
            search_region(&lister, rest);
    }
    close(lister.pagemap);
    g_free(lister.smaps);

    if (lister.cannot_scan)
        g_array_sort(found, hs_areas_compare);
    pages->written = g_array_new(false, false, sizeof(struct hs_area));
    for (guint i = 0; i < found->len; i++) {
        struct hs_area area = g_array_index(found, struct hs_area, i);
        hs_areas_extend(pages->written, area);
        pages->bytes += area.end - area.start;
    }
    return true;
}

void hs_pages_clear(struct hs_pages *pages)
{
    g_clear_pointer(&pages->regions, g_array_unref);
    g_clear_pointer(&pages->written, g_array_unref);
}
