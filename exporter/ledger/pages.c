#include "exporter/ledger/pages.h"

#include <unistd.h>

#include "exporter/arch/cpu.h"

enum { WINDOW_PAGES = 512, MOST_WINDOWS = 512 };
/* The bits of a page map's entry. */
enum { PRESENT = 63, FILE_OR_SHARED = 61, EXCLUSIVE = 56 };

static uint64_t first_page(const struct hs_weighed_area *area)
{
    return (area->start + HS_PAGE - 1) / HS_PAGE;
}

static uint64_t page_count(const struct hs_weighed_area *area)
{
    return MAX(area->end / HS_PAGE, first_page(area)) - first_page(area);
}

static uint64_t window_count(const struct hs_weighed_area *area)
{
    return (page_count(area) + WINDOW_PAGES - 1) / WINDOW_PAGES;
}

static void add(uint64_t *sum, uint64_t pages, double scale)
{
    *sum = (uint64_t)MIN((double)*sum + (double)(pages * HS_PAGE) * scale, 0x1p60);
}

static void count_window(struct hs_pages *sum, int page_map, const struct hs_weighed_area *area, uint64_t window,
                         double scale)
{
    uint64_t entries[WINDOW_PAGES], skipped = window * WINDOW_PAGES;
    ssize_t size = pread(page_map, entries, MIN(page_count(area) - skipped, WINDOW_PAGES) * sizeof *entries,
                         (off_t)((first_page(area) + skipped) * sizeof *entries));
    struct hs_pages pages = {0};
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *entries; i++) {
        uint64_t present = entries[i] >> PRESENT, anonymous = present & ~(entries[i] >> FILE_OR_SHARED);
        pages.absent += !present;
        pages.present += present;
        pages.anonymous += anonymous;
        pages.exclusive += anonymous & entries[i] >> EXCLUSIVE;
    }
    add(&sum->absent, pages.absent, scale);
    add(&sum->present, pages.present, scale);
    add(&sum->anonymous, pages.anonymous, scale);
    add(&sum->exclusive, pages.exclusive, scale);
}

/* Reads one window, at random, of each run of `stride`: a fixed step could keep time with the host's own layout. */
struct hs_pages hs_pages_count(int page_map, const GArray *areas)
{
    uint64_t windows = 0, passed = 0;
    for (guint i = 0; i < areas->len; i++)
        windows += window_count(&g_array_index(areas, struct hs_weighed_area, i));
    uint64_t stride = windows / MOST_WINDOWS + 1;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct hs_pages sum = {0};
    const struct hs_weighed_area *area = (const struct hs_weighed_area *)areas->data;
    for (uint64_t run = 0; run < windows; run += stride) {
        uint64_t window = run + (uint64_t)(g_rand_double(random) * (double)stride);
        if (window >= windows)
            break;
        while (window >= passed + window_count(area))
            passed += window_count(area++);
        count_window(&sum, page_map, area, window - passed, area->scale * (double)stride);
    }
    return sum;
}
