#include "exporter/ledger/residence.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "exporter/ledger/copy.h"
#include "exporter/proc/maps.h"

enum {
    WINDOW_PAGES = 512,
    MOST_WINDOWS = 512,
    LARGEST_GUARD = 64 * 1024,
    ARENA_BYTES = 64 << 20,
    EARLY_MEASURES = 20,
};

#define WINDOW_BYTES (WINDOW_PAGES * HS_PAGE)

struct area {
    uint64_t start, size;
    double scale; /* above 1 for a sampled mapping */
};

static uint64_t window_count(const struct area *area)
{
    return (area->size + WINDOW_BYTES - 1) / WINDOW_BYTES;
}

static double resident_in_window(int page_map, const struct area *area, uint64_t window)
{
    uint64_t entries[WINDOW_PAGES], offset = window * WINDOW_BYTES, present = 0;
    size_t pages = MIN(area->size - offset, WINDOW_BYTES) / HS_PAGE;
    off_t place = (off_t)((area->start + offset) / HS_PAGE * sizeof *entries);
    ssize_t size = pread(page_map, entries, pages * sizeof *entries, place);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *entries; i++)
        present += entries[i] >> 63;
    return (double)present * (double)HS_PAGE * area->scale;
}

/* Reads one window, at random, of each run of `stride`: a fixed step could keep time with the host's own layout. */
static uint64_t resident_in(int page_map, const GArray *areas)
{
    uint64_t windows = 0, passed = 0;
    for (guint i = 0; i < areas->len; i++)
        windows += window_count(&g_array_index(areas, struct area, i));
    uint64_t stride = windows / MOST_WINDOWS + 1;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    double bytes = 0;
    const struct area *area = (const struct area *)areas->data;
    for (uint64_t run = 0; run < windows; run += stride) {
        uint64_t window = run + (uint64_t)(g_rand_double(random) * (double)stride);
        if (window >= windows)
            break;
        while (window >= passed + window_count(area))
            passed += window_count(area++);
        bytes += resident_in_window(page_map, area, window - passed);
    }
    return (uint64_t)MIN(bytes * (double)stride, 0x1p62);
}

/* Also puts the start of each in `starts`. */
static GArray *read_mappings(int ledger, GHashTable *starts)
{
    GArray *areas = g_array_new(false, false, sizeof(struct area));
    struct hs_ledger_header header;
    if (!hs_ledger_read_header(ledger, &header, NULL) || header.live_bytes[HS_MARK_MAPPING_PEAK] == 0)
        return areas;
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read(ledger, HS_NOW, NULL);
    for (guint i = 0; copy && i < copy->samples->len; i++) {
        const struct hs_ledger_sample *sample = &g_array_index(copy->samples, struct hs_ledger_sample, i);
        uint32_t heap = g_array_index(copy->stacks, struct hs_stack_copy, sample->stack).record.heap;
        if (heap != HS_HEAP_MMAP || sample->size == 0 || sample->size >> HS_ADDRESS_BITS)
            continue;
        struct area area = {~sample->hidden_address, sample->size, (double)sample->weight / (double)sample->size};
        g_array_append_val(areas, area);
        g_hash_table_add(starts, GSIZE_TO_POINTER(area.start));
    }
    return areas;
}

/* A thread's stack follows its guard. An arena is aligned to its size, and what it does not use yet is reserved. */
static void read_areas(const GArray *regions, GHashTable *mapping_starts, GArray *stacks, GArray *arenas)
{
    uint64_t guard_end = 0;
    for (guint i = 0; i < regions->len; i++) {
        const struct hs_region *region = &g_array_index(regions, struct hs_region, i);
        struct area area = {region->range.start, region->range.end - region->range.start, 1};
        bool is_nameless = region->anonymous && !*region->path;
        bool is_open = is_nameless && region->readable && region->writable &&
                       !g_hash_table_contains(mapping_starts, GSIZE_TO_POINTER(area.start));
        if (g_str_equal(region->path, "[heap]") || (is_open && area.start % ARENA_BYTES == 0))
            g_array_append_val(arenas, area);
        else if (g_str_equal(region->path, "[stack]") || (is_open && area.start == guard_end))
            g_array_append_val(stacks, area);
        bool is_reserved = is_nameless && !(region->readable || region->writable || region->executable);
        guard_end = is_reserved && area.size <= LARGEST_GUARD ? region->range.end : 0;
    }
}

void hs_residence_update(struct hs_residence *residence, pid_t pid, int ledger)
{
    int64_t begun = g_get_monotonic_time();
    if (begun < residence->next_time)
        return;
    struct timespec before, after;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    g_autofree char *pages_path = g_strdup_printf("/proc/%d/pagemap", pid);
    int page_map = open(pages_path, O_RDONLY | O_CLOEXEC);
    if (page_map < 0)
        return;
    g_autoptr(GArray) regions = hs_regions_read(pid, NULL);
    if (regions && regions->len) {
        g_autoptr(GHashTable) starts = g_hash_table_new(NULL, NULL);
        g_autoptr(GArray) mappings = read_mappings(ledger, starts);
        g_autoptr(GArray) stacks = g_array_new(false, false, sizeof(struct area));
        g_autoptr(GArray) arenas = g_array_new(false, false, sizeof(struct area));
        read_areas(regions, starts, stacks, arenas);
        residence->stacks = resident_in(page_map, stacks);
        residence->mappings = resident_in(page_map, mappings);
        residence->arenas = resident_in(page_map, arenas);
        residence->measures++;
    }
    close(page_map);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
    int64_t cost = (after.tv_sec - before.tv_sec) * G_USEC_PER_SEC + (after.tv_nsec - before.tv_nsec) / 1000;
    residence->next_time = begun + cost * (residence->measures < EARLY_MEASURES ? 50 : 1000);
}

void hs_residence_add_facts(struct hs_profile *profile, const struct hs_residence *residence)
{
    if (residence->measures == 0)
        return;
    hs_profile_add_fact(profile, "rss_stacks", "%" PRIu64, residence->stacks);
    hs_profile_add_fact(profile, "rss_mappings", "%" PRIu64, residence->mappings);
    hs_profile_add_fact(profile, "rss_arenas", "%" PRIu64, residence->arenas);
}
