#include "profiler/os/finder.h"

#include <string.h>

#include "profiler/os/system.h"

#pragma weak _r_debug

extern HS_HIDDEN const Elf64_Ehdr __ehdr_start;
extern HS_HIDDEN const char _end[];

int (*hs_find_object)(void *address, struct dl_find_object *found);

static const struct link_map *last_starting;
static const struct link_map *last_settled; /* on musl */
static size_t bounds_word;                  /* where in a link_map its object's bounds are */
static uint32_t searches;
static bool is_guarded;

/* The bounds are private: glibc has the start and the end, and musl the start and the size. */
static const uintptr_t *bounds_in(const struct link_map *object, size_t word)
{
    return (const uintptr_t *)object + word;
}

static uintptr_t size_by(const uintptr_t *bounds)
{
    return hs_is_musl() ? bounds[1] : bounds[1] - bounds[0];
}

/* Their place differs among versions, so it is taken from where our own are. */
static size_t find_bounds_word(void)
{
    enum { MOST_WORDS = 140 }; /* fewer than a link_map of glibc has */
    uintptr_t start = (uintptr_t)&__ehdr_start, size = HS_ROUND_UP((uintptr_t)_end - start, HS_PAGE_BYTES);
    for (size_t word = sizeof(struct link_map) / HS_WORD; word < MOST_WORDS; word++) {
        const uintptr_t *bounds = bounds_in(hs_objects_self(), word);
        if (bounds[0] == start && HS_ROUND_UP(size_by(bounds), HS_PAGE_BYTES) == size)
            return word;
    }
    return 0;
}

/* An entry is there for good if it is still on the list after a moment when no dlopen ran. */
static const struct link_map *settle(void)
{
    const struct link_map *object = HS_LOAD(last_settled), *next;
    while ((next = HS_LOAD(object->l_next)) && HS_LOAD(_dl_debug_addr->r_state) == RT_CONSISTENT &&
           HS_LOAD(object->l_next) == next)
        object = next;
    HS_STORE(last_settled, object);
    return object;
}

typedef bool object_test(const struct link_map *object, const void *wanted);

static const struct link_map *search_later_objects(object_test *matches, const void *wanted)
{
    const struct link_map *object = last_starting, *end = hs_is_musl() ? settle() : NULL;
    /* This fence and that of hs_finder_is_searching: either the loader sees the search, or the search its change. */
    HS_ADD(searches, 1);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    do
        object = object == end ? NULL : HS_LOAD(object->l_next);
    while (object && !matches(object, wanted));
    HS_SUBTRACT(searches, 1);
    return object;
}

static bool holds(const struct link_map *object, const void *address)
{
    const uintptr_t *bounds = bounds_in(object, bounds_word);
    return (uintptr_t)address - bounds[0] < size_by(bounds);
}

static struct hs_segments segments_of(const struct link_map *object)
{
    const uintptr_t *bounds = bounds_in(object, bounds_word);
    return hs_segments_of_image((void *)bounds[0], (void *)(bounds[0] + size_by(bounds)), object->l_addr);
}

/* The kernel, which maps the program and the loader, leaves the gaps between their segments free for other objects. */
static bool is_in_gap(const struct link_map *object, const void *address)
{
    struct hs_segments segments = segments_of(object);
    return segments.count && !hs_segment_at(segments, PT_LOAD, (uintptr_t)address);
}

static const struct link_map *search_starting_objects(const void *address)
{
    const struct link_map *object = NULL;
    while ((object = hs_objects_next(object)) && (!holds(object, address) || is_in_gap(object, address)))
        continue;
    return object;
}

static int find_on_list(void *address, struct dl_find_object *found)
{
    const struct link_map *object = search_starting_objects(address);
    if (!object && (hs_is_musl() || HS_LOAD(is_guarded)))
        object = search_later_objects(holds, address);
    if (!object)
        return -1;
    const uintptr_t *bounds = bounds_in(object, bounds_word);
    found->dlfo_link_map = (struct link_map *)object;
    found->dlfo_map_start = (void *)bounds[0];
    found->dlfo_map_end = (void *)(bounds[0] + size_by(bounds));
    found->dlfo_eh_frame = NULL;
    struct hs_segments segments = segments_of(object);
    for (size_t i = 0; i < segments.count; i++)
        if (segments.headers[i].p_type == PT_GNU_EH_FRAME)
            found->dlfo_eh_frame = (void *)(segments.bias + segments.headers[i].p_vaddr);
    return 0;
}

static bool is_in_starting_object(void *address)
{
    if (hs_find_object == find_on_list)
        return search_starting_objects(address);
    struct dl_find_object found;
    const struct link_map *object = NULL;
    if (hs_find_object(address, &found) == 0)
        while ((object = hs_objects_next(object)) && object != found.dlfo_link_map)
            continue;
    return object;
}

/* Code that runs now was mapped before this call. So an unloading that left it room began before, too. */
bool hs_find_running_code(uintptr_t address, struct dl_find_object *found)
{
    bool is_unloading = !hs_is_musl() && HS_LOAD(_r_debug.r_state) == RT_DELETE;
    return (!is_unloading || is_in_starting_object((void *)address)) && hs_find_object((void *)address, found) == 0;
}

void hs_finder_start(const struct link_map *last)
{
    last_starting = last_settled = last;
    hs_find_object = hs_first_symbol("_dl_find_object") ?: (void *)find_on_list;
    if (hs_find_object == find_on_list && hs_objects_libc())
        bounds_word = find_bounds_word();
}

bool hs_finder_works(void)
{
    return hs_find_object != find_on_list || bounds_word;
}

static bool is_named(const struct link_map *object, const void *part)
{
    return strstr(object->l_name, part);
}

const struct link_map *hs_finder_named(const char *part)
{
    return hs_finder_needs_guard() ? search_later_objects(is_named, part) : NULL;
}

bool hs_finder_needs_guard(void)
{
    return hs_find_object == find_on_list && !hs_is_musl();
}

void hs_finder_guarded(void)
{
    HS_STORE(is_guarded, true);
}

bool hs_finder_is_searching(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return HS_LOAD(searches) != 0;
}

void hs_finder_after_fork(void)
{
    searches = 0;
}
