/* Uses the interfaces that tcmalloc and mimalloc have of their own, as far as the loaded allocator has them.
 * With names as arguments, it prints those that do not lead into libheapsip.so instead. */
#include <dlfcn.h>

#include "tests/programs/program.h"

enum { SIZE = 512 };

typedef void *any_function(size_t, size_t, size_t, size_t, size_t, size_t);

/* A letter for each argument: s is the size, c and e are a count and an element's size, a is an alignment, 0 is zero,
 * h and t are a heap and a thread's heap, b is a block, B its address, u a place for a result, and x a string. */
struct call {
    const char *arguments, *names;
};

static const struct call allocations[] = {
    {"s", "__libc_malloc __libc_valloc tc_malloc tc_malloc_skip_new_handler tc_valloc tc_pvalloc tc_new tc_newarray "
          "mi_malloc mi_zalloc mi_malloc_small mi_zalloc_small mi_valloc mi_pvalloc mi_new mi_new_nothrow"},
    {"su", "tc_new_nothrow tc_newarray_nothrow mi_umalloc mi_umalloc_small mi_uzalloc_small"},
    {"sau", "tc_new_aligned tc_new_aligned_nothrow tc_newarray_aligned tc_newarray_aligned_nothrow mi_malloc_aligned "
            "mi_zalloc_aligned mi_new_aligned mi_new_aligned_nothrow mi_umalloc_aligned mi_uzalloc_aligned"},
    {"sa0", "mi_malloc_aligned_at mi_zalloc_aligned_at"},
    {"as", "__libc_memalign tc_memalign mi_memalign mi_aligned_alloc _aligned_malloc"},
    {"uas", "__posix_memalign tc_posix_memalign mi_posix_memalign"},
    {"ceu", "__libc_calloc tc_calloc mi_calloc mi_mallocn mi_new_n mi_ucalloc"},
    {"cea0", "mi_calloc_aligned mi_calloc_aligned_at"},
    {"xs", "mi_strdup mi_strndup mi_mbsdup"},
    {"hxs", "mi_heap_strdup mi_heap_strndup"},
    {"hsa0", "mi_heap_malloc mi_heap_malloc_small mi_heap_malloc_aligned mi_heap_malloc_aligned_at mi_heap_zalloc "
             "mi_heap_zalloc_small mi_heap_zalloc_aligned mi_heap_zalloc_aligned_at mi_heap_alloc_new"},
    {"hcea0", "mi_heap_calloc mi_heap_calloc_aligned mi_heap_calloc_aligned_at mi_heap_mallocn mi_heap_alloc_new_n"},
    {"tsa", "mi_theap_malloc mi_theap_malloc_small mi_theap_malloc_aligned mi_theap_zalloc mi_theap_zalloc_small"},
    {"tce", "mi_theap_calloc"},
    {"bsa0", "__libc_realloc reallocf tc_realloc mi_realloc mi_realloc_aligned mi_realloc_aligned_at mi_reallocf "
             "mi_rezalloc mi_rezalloc_aligned mi_rezalloc_aligned_at mi_new_realloc"},
    {"bsuu", "mi_urealloc"},
    {"bcea0", "mi_reallocn mi_reallocarray mi_new_reallocn mi_recalloc mi_recalloc_aligned mi_recalloc_aligned_at "
              "mi_aligned_recalloc mi_aligned_offset_recalloc"},
    {"Bce", "reallocarr mi_reallocarr"},
    {"hbsa0", "mi_heap_realloc mi_heap_realloc_aligned mi_heap_realloc_aligned_at mi_heap_reallocf mi_heap_rezalloc "
              "mi_heap_rezalloc_aligned mi_heap_rezalloc_aligned_at"},
    {"hbcea0", "mi_heap_reallocn mi_heap_recalloc mi_heap_recalloc_aligned mi_heap_recalloc_aligned_at"},
    {"tbs", "mi_theap_realloc"},
};

static const struct call frees[] = {
    {"bu", "__libc_free __libc_cfree cfree vfree tc_free tc_cfree tc_delete tc_deletearray tc_delete_nothrow "
           "tc_deletearray_nothrow mi_free mi_cfree mi_ufree mi_free_small"},
    {"bau", "tc_delete_aligned tc_deletearray_aligned tc_delete_aligned_nothrow tc_deletearray_aligned_nothrow "
            "mi_free_aligned"},
    {"baa", "free_sized free_aligned_sized tc_free_sized tc_free_aligned_sized tc_delete_sized tc_deletearray_sized "
            "tc_delete_sized_aligned tc_deletearray_sized_aligned mi_free_size mi_free_size_aligned"},
};

/* NULL unless the allocator has it. */
static any_function *function_named(const char *name)
{
    static void *libc;
    libc = libc ? libc : must_dlopen("libc.so.6", RTLD_NOW);
    void *function = dlsym(RTLD_DEFAULT, name);
    return function == dlsym(libc, name) ? NULL : (any_function *)function;
}

static size_t result_of(const char *name)
{
    return (size_t)function_named(name)(0, 0, 0, 0, 0, 0);
}

/* conda-forge's mimalloc leaves malloc alone. */
static void *(*own_malloc)(size_t);

SITE void *must_be_freed(void)
{
    return own_malloc(64);
}

static size_t argument_for(char letter)
{
    static char text[SIZE];
    static size_t unused;
    static void *block;
    switch (letter) {
    case 's':
        return SIZE;
    case 'c':
        return SIZE / 8;
    case 'e':
        return 8;
    case 'a':
        return 64;
    case 'h':
        return result_of("mi_heap_new");
    case 't':
        return result_of("mi_theap_get_default");
    case 'b':
        return (size_t)must_be_freed();
    case 'B':
        block = must_be_freed();
        return (size_t)&block;
    case 'u':
        return (size_t)&unused;
    case 'x':
        return (size_t)memset(text, 'x', SIZE - 1);
    default:
        return 0;
    }
}

SITE void keeps_one_block(any_function *function, const size_t *arguments)
{
    function(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}

/* Returns how many of the functions there are. */
static int make_calls(const struct call *calls, size_t count)
{
    int made = 0;
    for (const struct call *call = calls; call < calls + count; call++) {
        char names[512], *rest = strcpy(names, call->names);
        for (const char *name; (name = strsep(&rest, " "));) {
            size_t arguments[6] = {0};
            if (!function_named(name))
                continue;
            for (size_t i = 0; call->arguments[i]; i++)
                arguments[i] = argument_for(call->arguments[i]);
            keeps_one_block(function_named(name), arguments);
            made++;
        }
    }
    return made;
}

SITE void fill_and_destroy_heap(void)
{
    size_t heap = result_of("mi_heap_new");
    any_function *allocate = function_named("mi_heap_malloc_aligned");
    for (size_t i = 0; i < 1000; i++)
        allocate(heap, 100 + i * 20, 8 << i % 8, 0, 0, 0);
    function_named("mi_heap_destroy")(heap, 0, 0, 0, 0, 0);
}

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        Dl_info found;
        if (!dladdr((void *)function_named(arguments[i]), &found) || !strstr(found.dli_fname, "libheapsip"))
            puts(arguments[i]);
    }
    if (count > 1)
        return 0;
    own_malloc = dlsym(RTLD_DEFAULT, function_named("mi_malloc") ? "mi_malloc" : "tc_malloc");
    printf("%d\n", SIZE * make_calls(allocations, COUNT(allocations)));
    CHECK(make_calls(frees, COUNT(frees)) > 5, "it has too few ways to free");
    if (function_named("mi_heap_destroy"))
        fill_and_destroy_heap();
    return 0;
}
