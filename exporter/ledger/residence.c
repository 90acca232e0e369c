#include "exporter/ledger/residence.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "exporter/ledger/pages.h"
#include "exporter/proc/maps.h"

enum {
    LARGEST_GUARD = 64 * 1024,
    ARENA_BYTES = 64 << 20,
    LARGE_BLOCK = 64 * 1024, /* smaller ones are taken to be resident */
    EARLY_MEASURES = 20,
};

enum list {
    /* No page is in two of these. */
    MAPPINGS,
    STACKS,
    ARENAS,
    OTHER_BACKING,
    /* These overlap them. */
    LARGE_BLOCKS,
    WRITABLE,
    LIST_COUNT,
};

struct survey {
    GArray *regions;
    bool *holds_heap;          /* for each region: an allocator other than glibc's has live blocks there */
    GArray *recorded;          /* the areas of the mmap view, by address */
    GArray *lists[LIST_COUNT]; /* of struct hs_weighed_area, as `recorded` */
};

static bool is_open(const struct hs_region *region)
{
    return region->readable && region->writable && !region->shared;
}

static bool is_nameless(const struct hs_region *region)
{
    return region->anonymous && (!*region->path || g_str_has_prefix(region->path, "[anon:"));
}

/* An arena is aligned to its size, and what it does not use yet is reserved. */
static bool is_arena(const struct survey *survey, guint index)
{
    const struct hs_region *region = &g_array_index(survey->regions, struct hs_region, index);
    uint64_t start = region->range.start, end = region->range.end;
    if (g_str_equal(region->path, "[heap]"))
        return true;
    if (!is_nameless(region) || !is_open(region) || start % ARENA_BYTES != 0)
        return false;
    return end % ARENA_BYTES == 0 || (index + 1 < survey->regions->len && region[1].range.start == end &&
                                      !region[1].readable && region[1].range.end - start >= ARENA_BYTES);
}

/* A thread's stack follows its guard. This finds those that libc keeps for reuse, or made for threads of its own. */
static bool is_stack(const struct survey *survey, guint index)
{
    const struct hs_region *region = &g_array_index(survey->regions, struct hs_region, index);
    const struct hs_region *guard = index > 0 ? region - 1 : region;
    return g_str_equal(region->path, "[stack]") ||
           (is_nameless(region) && is_open(region) && is_nameless(guard) && !guard->readable &&
            guard->range.end == region->range.start && guard->range.end - guard->range.start <= LARGEST_GUARD);
}

static struct hs_weighed_area area_of(const struct hs_ledger_sample *sample)
{
    uint64_t start = ~sample->hidden_address;
    if (sample->size == 0 || (start | sample->size) >> HS_ADDRESS_BITS)
        return (struct hs_weighed_area){0};
    return (struct hs_weighed_area){start, start + sample->size, (double)sample->weight / (double)sample->size};
}

static const struct hs_ledger_stack *stack_of(const struct hs_ledger_copy *copy, const struct hs_ledger_sample *sample)
{
    return &g_array_index(copy->stacks, struct hs_stack_copy, sample->stack).record;
}

static void place_mappings(struct survey *survey, const struct hs_ledger_copy *copy)
{
    for (guint i = 0; i < copy->samples->len; i++) {
        const struct hs_ledger_sample *sample = &g_array_index(copy->samples, struct hs_ledger_sample, i);
        struct hs_weighed_area area = area_of(sample);
        if (stack_of(copy, sample)->heap != HS_HEAP_MMAP)
            continue;
        bool is_thread = g_str_equal(hs_ledger_text(copy, stack_of(copy, sample)->label), HS_THREAD_STACK_LABEL);
        g_array_append_val(survey->lists[is_thread ? STACKS : MAPPINGS], area);
        g_array_append_val(survey->recorded, area);
    }
    g_array_sort(survey->recorded, hs_areas_compare);
}

/* glibc maps each large block by itself, and the kernel merges that with its neighbours, whoever owns them. Every other
 * allocator maps more than it hands out, so the whole region around one of its blocks is taken to be its own. */
static void place_blocks(struct survey *survey, const struct hs_ledger_copy *copy, bool malloc_is_glibc)
{
    g_autoptr(GArray) lone_blocks = g_array_new(false, false, sizeof(struct hs_weighed_area));
    for (guint i = 0; i < copy->samples->len; i++) {
        const struct hs_ledger_sample *sample = &g_array_index(copy->samples, struct hs_ledger_sample, i);
        struct hs_weighed_area area = area_of(sample);
        uint32_t heap = stack_of(copy, sample)->heap;
        guint region = hs_areas_search(survey->regions, area.start);
        if (heap == HS_HEAP_MMAP || !hs_areas_find(survey->regions, area.start) ||
            hs_areas_find(survey->recorded, area.start))
            continue;
        if (sample->size >= LARGE_BLOCK)
            g_array_append_val(survey->lists[LARGE_BLOCKS], area);
        if (heap != HS_HEAP_MALLOC || !malloc_is_glibc)
            survey->holds_heap[region] = true;
        else if (!is_arena(survey, region))
            g_array_append_val(lone_blocks, area);
    }
    for (guint i = 0; i < lone_blocks->len; i++) {
        struct hs_weighed_area area = g_array_index(lone_blocks, struct hs_weighed_area, i);
        area.start -= area.start % HS_PAGE;
        area.end += HS_PAGE - 1;
        if (!survey->holds_heap[hs_areas_search(survey->regions, area.start)])
            g_array_append_val(survey->lists[OTHER_BACKING], area);
    }
}

/* Adds what the mmap view does not have of a range. */
static void place_unrecorded(struct survey *survey, enum list list, struct hs_area range)
{
    for (guint i = hs_areas_search(survey->recorded, range.start); range.start < range.end; i++) {
        struct hs_weighed_area next = {range.end, range.end, 1};
        if (i < survey->recorded->len)
            next = g_array_index(survey->recorded, struct hs_weighed_area, i);
        struct hs_weighed_area gap = {range.start, MIN(next.start, range.end), 1};
        if (gap.start < gap.end)
            g_array_append_val(survey->lists[list], gap);
        range.start = MAX(range.start, next.end);
    }
}

static void place_regions(struct survey *survey)
{
    for (guint i = 0; i < survey->regions->len; i++) {
        const struct hs_region *region = &g_array_index(survey->regions, struct hs_region, i);
        if (is_arena(survey, i))
            place_unrecorded(survey, ARENAS, region->range);
        else if (survey->holds_heap[i])
            place_unrecorded(survey, OTHER_BACKING, region->range);
        else if (is_stack(survey, i))
            place_unrecorded(survey, STACKS, region->range);
        if (is_open(region))
            g_array_append_vals(survey->lists[WRITABLE],
                                &(struct hs_weighed_area){region->range.start, region->range.end, 1}, 1);
    }
}

/* Libraries come and go, so they are looked at each time. The program is read once. */
static void notice_files(struct hs_residence *residence, const GArray *regions, pid_t pid)
{
    residence->mapped_files = residence->accessible = 0;
    for (guint i = 0; i < regions->len; i++) {
        const struct hs_region *region = &g_array_index(regions, struct hs_region, i);
        if (region->readable && !strstr(region->path, HS_LEDGER_SUFFIX))
            residence->accessible += region->range.end - region->range.start;
        if (region->executable && !region->anonymous)
            hs_managers_notice_file(&residence->managers, region->path);
        else if (!region->anonymous && region->readable && !is_open(region) && !strstr(region->path, ".so") &&
                 !g_str_has_prefix(region->path, "/dev/") && !strstr(region->path, HS_LEDGER_SUFFIX))
            residence->mapped_files += region->range.end - region->range.start;
    }
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    if (residence->measures == 0)
        hs_managers_notice_program(&residence->managers, program);
}

/* An inherited page also stops being shared when it is freed, so no more is copied than is private. */
static void count_copies(struct hs_residence *residence, struct hs_pages writable)
{
    uint64_t shared = writable.anonymous - MIN(writable.exclusive, writable.anonymous);
    if (residence->measures == 0)
        residence->inherited = shared;
    residence->copied = MIN(residence->inherited - MIN(shared, residence->inherited), writable.exclusive);
}

static void measure(struct hs_residence *residence, int page_map, GArray *regions, const struct hs_ledger_copy *copy)
{
    g_autofree bool *holds_heap = g_new0(bool, regions->len);
    g_autoptr(GArray) recorded = g_array_new(false, false, sizeof(struct hs_weighed_area));
    struct survey survey = {.regions = regions, .holds_heap = holds_heap, .recorded = recorded};
    for (enum list list = 0; list < LIST_COUNT; list++)
        survey.lists[list] = g_array_new(false, false, sizeof(struct hs_weighed_area));
    place_mappings(&survey, copy);
    place_blocks(&survey, copy, !residence->managers.allocator);
    place_regions(&survey);

    struct hs_pages mappings = hs_pages_count(page_map, survey.lists[MAPPINGS]);
    residence->mappings = mappings.present;
    residence->private_mappings = mappings.anonymous;
    residence->stacks = hs_pages_count(page_map, survey.lists[STACKS]).anonymous;
    residence->arenas = hs_pages_count(page_map, survey.lists[ARENAS]).anonymous;
    if (residence->measures == 0)
        residence->first_arenas = residence->arenas;
    residence->backing = residence->arenas + hs_pages_count(page_map, survey.lists[OTHER_BACKING]).anonymous;
    residence->untouched = hs_pages_count(page_map, survey.lists[LARGE_BLOCKS]).absent;
    if (copy->header.flags & HS_LEDGER_FORKED)
        count_copies(residence, hs_pages_count(page_map, survey.lists[WRITABLE]));
    for (enum list list = 0; list < LIST_COUNT; list++)
        g_array_unref(survey.lists[list]);
}

static int64_t thread_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

void hs_residence_update(struct hs_residence *residence, pid_t pid, int ledger, const struct hs_ledger_copy *present)
{
    int64_t now = g_get_monotonic_time();
    if (now < residence->time + residence->cost * (present || residence->measures < EARLY_MEASURES ? 50 : 1000))
        return;
    int64_t begun = thread_time();
    g_autofree char *pages_path = g_strdup_printf("/proc/%d/pagemap", pid);
    int page_map = open(pages_path, O_RDONLY | O_CLOEXEC);
    if (page_map < 0)
        return;
    g_autoptr(hs_ledger_copy) own_copy = present ? NULL : hs_ledger_read(ledger, HS_NOW, NULL);
    const struct hs_ledger_copy *copy = present ?: own_copy;
    g_autoptr(GArray) regions = hs_regions_read(pid, NULL);
    if (copy && regions && regions->len) {
        notice_files(residence, regions, pid);
        measure(residence, page_map, regions, copy);
        residence->measures++;
    }
    close(page_map);
    residence->time = now;
    residence->cost = thread_time() - begun;
}

void hs_residence_add_facts(struct hs_profile *profile, const struct hs_residence *residence, bool is_attached)
{
    if (residence->measures == 0)
        return;
    const struct {
        const char *key;
        uint64_t bytes;
    } facts[] = {
        {"rss_stacks", residence->stacks},
        {"rss_mappings", residence->mappings},
        {"rss_private_mappings", residence->private_mappings},
        {"rss_arenas", residence->arenas},
        {"rss_backing", residence->backing},
        {"rss_copied", residence->copied},
        {"untouched", residence->untouched},
        {"mapped_files", residence->mapped_files},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        hs_profile_add_fact(profile, facts[i].key, "%" PRIu64, facts[i].bytes);
    if (is_attached) {
        hs_profile_add_fact(profile, "earlier_arenas", "%" PRIu64, residence->first_arenas);
        hs_profile_add_fact(profile, "accessible", "%" PRIu64, residence->accessible);
    }
    hs_managers_add_facts(profile, residence->managers);
}
