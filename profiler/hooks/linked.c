#include "profiler/hooks/linked.h"

#include <errno.h>
#include <string.h>

#include "profiler/hooks/count.h"
#include "profiler/hooks/mmap.h"
#include "profiler/ledger/names.h"
#include "profiler/os/patch.h"
#include "profiler/os/program.h"
#include "profiler/os/redirect.h"

#define PARAMETERS size_t first, size_t second, size_t third, size_t fourth
#define ARGUMENTS first, second, third, fourth

/* One entry point may call another, and then the inner one counts the block. */
#define ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    ALLOCATES(malloc, first) \
    ALLOCATES(calloc, hs_product(first, second)) \
    ALLOCATES(aligned_alloc, second) \
    ALLOCATES(memalign, second) \
    ALLOCATES(valloc, first) \
    ALLOCATES(mallocx, first) \
    RESIZES(realloc, second) \
    RESIZES(rallocx, second) \
    FREES(free) \
    FREES(free_sized) \
    FREES(free_aligned_sized) \
    FREES(dallocx) \
    FREES(sdallocx) \
    ALLOCATES(_Znwm, first) \
    ALLOCATES(_Znam, first) \
    ALLOCATES(_ZnwmRKSt9nothrow_t, first) \
    ALLOCATES(_ZnamRKSt9nothrow_t, first) \
    FREES(_ZdlPv) \
    FREES(_ZdaPv) \
    FREES(_ZdlPvm) \
    FREES(_ZdaPvm) \
    FREES(_ZdlPvRKSt9nothrow_t) \
    FREES(_ZdaPvRKSt9nothrow_t) \
    FREES(_ZdlPvSt11align_val_t) \
    FREES(_ZdaPvSt11align_val_t) \
    FREES(_ZdlPvmSt11align_val_t) \
    FREES(_ZdaPvmSt11align_val_t) \
    FREES(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    FREES(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define DEFINE_ALLOCATION(name, size) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        return HS_COUNT_CALL(HS_HEAP_MALLOC, size, next_##name(ARGUMENTS)); \
    }

#define DEFINE_RESIZE(name, size) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        return HS_COUNT_RESIZE(HS_HEAP_MALLOC, (void *)first, size, next_##name(ARGUMENTS)); \
    }

#define DEFINE_FREE(name) \
    static void (*next_##name)(PARAMETERS); \
    static void hook_##name(PARAMETERS) \
    { \
        hs_count_free(HS_HEAP_MALLOC, (void *)first); \
        next_##name(ARGUMENTS); \
    }

ENTRY_POINTS(DEFINE_ALLOCATION, DEFINE_RESIZE, DEFINE_FREE)

static int (*next_posix_memalign)(void **result, size_t alignment, size_t size);

static int hook_posix_memalign(void **result, size_t alignment, size_t size)
{
    int error;
    (void)HS_COUNT_CALL(HS_HEAP_MALLOC, error == EINVAL ? 0 : size,
                        (error = next_posix_memalign(result, alignment, size)) ? NULL : *result);
    return error;
}

#define HOOK(name, ...) {#name, (void *)hook_##name, (void **)&next_##name},

static const struct hs_redirection hooks[] = {ENTRY_POINTS(HOOK, HOOK, HOOK) HOOK(posix_memalign)};

enum { MOST_MAPPERS = 16 };

static const char *prefix;
static bool has_unknown_free;
static struct hs_patch patches[HS_COUNT(hooks)];
static struct hs_patch mappers[MOST_MAPPERS]; /* the functions that map its heap; only their place is used */
static size_t patch_count, mapper_count;

static void find_prefix(const char *name, uint8_t *code, size_t size)
{
    static const char *const known[] = {"", "je_", "_rjem_"};
    (void)code, (void)size;
    for (size_t i = 0; i < HS_COUNT(known); i++)
        if (strncmp(name, known[i], strlen(known[i])) == 0 && strcmp(name + strlen(known[i]), "mallocx") == 0)
            prefix = known[i];
}

static void collect(const char *name, uint8_t *code, size_t size)
{
    if ((strstr(name, "pages_map") || strstr(name, "pages_commit") || strstr(name, "pages_boot")) &&
        mapper_count < MOST_MAPPERS)
        mappers[mapper_count++] = (struct hs_patch){.function = code, .size = size};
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
    if (!hs_program_imports("sbrk") || !hs_program_imports("madvise") || !hs_program_imports("sched_getcpu") ||
        !hs_program_functions("", find_prefix) || !prefix)
        return false;
    hs_program_functions("", collect);
    if (has_unknown_free || !hs_patch_all(patches, patch_count)) {
        hs_ledger_note("The jemalloc inside this program cannot be hooked, so its heap is unseen. ",
                       "Try the mmap view (--heap mmap).", "");
        return false;
    }
    hs_mmap_add_filter(backs_the_heap);
    return prefix[0] == '\0';
}
