#include "exporter/holders/heaps/allocators.h"

/* These keep their blocks from glibc even where they do not replace `malloc`, as in a Rust program. */
static const struct {
    const char *symbol, *allocator;
} signs[] = {
    {"mallctl", "jemalloc"},        {"je_mallctl", "jemalloc"},        {"_rjem_malloc", "jemalloc"},
    {"_rjem_mallocx", "jemalloc"},  {"tc_malloc", "tcmalloc"},         {"TCMallocInternalMalloc", "tcmalloc"},
    {"mi_malloc", "mimalloc"},      {"mi_malloc_aligned", "mimalloc"}, {"__asan_init", "a sanitizer"},
    {"__tsan_init", "a sanitizer"}, {"__lsan_init", "a sanitizer"},    {"runtime.mallocgc", "Go's allocator"},
};

bool hs_check_allocators(const struct hs_images *images, GError **error)
{
    if (!images->libc)
        return hs_fail(error, "it is not a 64-bit program, or has no memory of its own");
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
        struct hs_loaded *image = hs_images_defining(images, signs[i].symbol);
        /* CPython carries a mimalloc that it uses only when told to. */
        if (image && !hs_loaded_symbol(image, "Py_Initialize").end)
            return hs_fail(error,
                           "it allocates with %s (in %s), whose heap cannot be walked. Run or build it "
                           "with glibc's malloc instead; `heapsip run` finds allocation sites with any allocator",
                           signs[i].allocator, image->name);
    }
    return true;
}

bool hs_walk_heaps(struct hs_heap *heap, GError **error)
{
#define ROW(name) hs_walk_##name,
    static bool (*const walkers[])(struct hs_heap *, GError **) = {HS_EACH_WALKER(ROW)};
    for (size_t i = 0; i < G_N_ELEMENTS(walkers); i++)
        if (!walkers[i](heap, error))
            return false;
    return true;
}
