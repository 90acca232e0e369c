#include "profiler/hooks/linked.h"

#include <string.h>

#include "profiler/hooks/entry_points.h"
#include "profiler/hooks/mmap.h"
#include "profiler/ledger/names.h"
#include "profiler/os/patch.h"
#include "profiler/os/program.h"
#include "profiler/os/redirect.h"

/* One entry point may call another, and then the inner one counts the block. */
#define ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    HS_SHARED_ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    ALLOCATES(malloc, first) \
    ALLOCATES(calloc, hs_product(first, second)) \
    ALLOCATES(aligned_alloc, second) \
    ALLOCATES(memalign, second) \
    ALLOCATES(valloc, first) \
    RESIZES(realloc, first, second) \
    FREES(free)

ENTRY_POINTS(HS_DEFINE_ALLOCATION, HS_DEFINE_RESIZE, HS_DEFINE_FREE)

HS_DEFINE_MEMALIGN(posix_memalign)

static const struct hs_redirection hooks[] = {ENTRY_POINTS(HS_REDIRECTION, HS_REDIRECTION, HS_REDIRECTION)
                                                  HS_REDIRECTION(posix_memalign)};

enum { MOST_MAPPERS = 16 };

static const char *prefix;
static bool has_unknown_free;
static struct hs_patch patches[HS_COUNT(hooks)];
static struct hs_patch mappers[MOST_MAPPERS]; /* the functions that map its heap; only their place is used */
static size_t patch_count, mapper_count;

static void note_mappers_unknown(void)
{
    hs_ledger_note("Not all the functions that map the heap of this program's jemalloc were found, ",
                   "so the mmap view may show that heap too.", "");
}

static void find_prefix(const char *name, uint8_t *code, size_t size)
{
    static const char *const known[] = {"", "je_", "_rjem_"};
    (void)code, (void)size;
    for (size_t i = 0; i < HS_COUNT(known); i++)
        if (strncmp(name, known[i], strlen(known[i])) == 0 && strcmp(name + strlen(known[i]), "mallocx") == 0)
            prefix = known[i];
}

static void add_mapper(uint8_t *code, size_t size)
{
    if (mapper_count < MOST_MAPPERS)
        mappers[mapper_count++] = (struct hs_patch){.function = code, .size = size};
    else
        note_mappers_unknown();
}

static void collect(const char *name, uint8_t *code, size_t size)
{
    if (strstr(name, "pages_map") || strstr(name, "pages_commit") || strstr(name, "pages_boot"))
        add_mapper(code, size);
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return;
    name += strlen(prefix);
    /* Some copies add ways to free. If we missed one, its samples would look like leaks. */
    has_unknown_free |= strncmp(name, "free_with_", strlen("free_with_")) == 0;
    for (const struct hs_redirection *entry = hooks; entry < hooks + HS_COUNT(hooks); entry++) {
        bool is_wanted = entry->name[0] == name[0] && strcmp(entry->name, name) == 0;
        for (size_t i = 0; is_wanted && i < patch_count; i++)
            is_wanted = patches[i].function != code && patches[i].hook != entry->hook;
        if (is_wanted)
            patches[patch_count++] = (struct hs_patch){code, size, entry->hook, entry->original};
    }
}

static bool backs_the_heap(uintptr_t caller, size_t size)
{
    (void)size;
    for (size_t i = 0; i < mapper_count; i++)
        if (caller - (uintptr_t)mappers[i].function < mappers[i].size)
            return true;
    return false;
}

bool hs_linked_allocator_start(void)
{
    /* Few programs but those with jemalloc inside use all three. */
    if (!hs_program_imports("sbrk") || !hs_program_imports("madvise") || !hs_program_imports("sched_getcpu"))
        return false;
    if (!hs_program_functions("", find_prefix)) {
        hs_ledger_note("This program has no symbol table, and its imports suggest a jemalloc inside it. ",
                       "If so, that heap is unseen. Try the mmap view (--heap mmap).", "");
        return false;
    }
    if (!prefix)
        return false;
    mapper_count = 0;
    hs_program_functions("", collect);
    if (has_unknown_free || !hs_patch_all(patches, patch_count)) {
        hs_ledger_note("The jemalloc inside this program cannot be hooked, so its heap is unseen. ",
                       "Try the mmap view (--heap mmap).", "");
        return false;
    }
    if (mapper_count == 0)
        note_mappers_unknown();
    hs_mmap_add_filter(backs_the_heap);
    return prefix[0] == '\0';
}
