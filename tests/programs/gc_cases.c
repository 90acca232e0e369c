/* Uses libgc in every way: gc_cases entry-points | lifetimes | threads | refused. Blocks are BLOCK bytes. */
#define GC_THREADS
#include <dlfcn.h>
#include <gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { BLOCK = 1000, MANY = 1000, THREADS = 4 };

static void *volatile kept[(THREADS + 3) * MANY];
static size_t kept_count;
static char text[BLOCK];

static void keep(void *block)
{
    if (!block)
        abort();
    kept[__atomic_fetch_add(&kept_count, 1, __ATOMIC_RELAXED)] = block;
}

static void *aligned_block(void)
{
    void *block = NULL;
    return GC_posix_memalign(&block, 16, BLOCK) == 0 ? block : NULL;
}

#define ENTRY_POINTS(EACH) \
    EACH(malloc, GC_malloc(BLOCK)) \
    EACH(atomic, GC_malloc_atomic(BLOCK)) \
    EACH(uncollectable, GC_malloc_uncollectable(BLOCK)) \
    EACH(atomic_uncollectable, GC_malloc_atomic_uncollectable(BLOCK)) \
    EACH(off_page, GC_malloc_ignore_off_page(BLOCK)) \
    EACH(atomic_off_page, GC_malloc_atomic_ignore_off_page(BLOCK)) \
    EACH(typed, GC_malloc_explicitly_typed(BLOCK, GC_make_descriptor((GC_word[]){1}, 1))) \
    EACH(typed_array, GC_calloc_explicitly_typed(BLOCK / 40, 40, GC_make_descriptor((GC_word[]){1}, 1))) \
    EACH(memalign, GC_memalign(64, BLOCK)) \
    EACH(posix_memalign, aligned_block()) \
    EACH(strdup, GC_strdup(text)) \
    EACH(strndup, GC_strndup(text, BLOCK)) \
    EACH(fresh_realloc, GC_realloc(NULL, BLOCK)) \
    EACH(moving_realloc, GC_realloc(GC_malloc(16), BLOCK)) \
    EACH(staying_realloc, GC_realloc(GC_malloc(BLOCK - 8), BLOCK)) \
    EACH(debug, GC_debug_malloc(BLOCK, GC_EXTRAS)) \
    EACH(kind, GC_malloc_kind(BLOCK, GC_I_NORMAL)) \
    EACH(generic, GC_generic_malloc(BLOCK, GC_I_PTRFREE))

#define DEFINE(name, call) \
    static NOINLINE void via_##name(void) \
    { \
        keep(call); \
        puts("via_" #name); \
    }
ENTRY_POINTS(DEFINE)

static NOINLINE void take_many(void)
{
    keep(GC_malloc_many(64));
}

static void entry_points(void)
{
    memset(text, 'x', BLOCK - 1);
#define CALL(name, call) via_##name();
    ENTRY_POINTS(CALL)
    take_many();
}

static NOINLINE void drop_garbage(void)
{
    memset(GC_malloc(BLOCK), 0, BLOCK);
}

static NOINLINE void free_by_hand(void)
{
    GC_free(GC_malloc_uncollectable(BLOCK));
}

static NOINLINE void lose_uncollectable(void)
{
    memset(GC_malloc_uncollectable(BLOCK), 0, BLOCK);
}

static NOINLINE void keep_block(void)
{
    keep(GC_malloc_atomic(BLOCK));
}

static size_t finalized;

static void count_finalized(void *block, void *revives)
{
    finalized++;
    if (revives)
        keep(block);
}

static NOINLINE void drop_finalized(void)
{
    GC_register_finalizer(GC_malloc(BLOCK), count_finalized, NULL, NULL, NULL);
}

static NOINLINE void drop_revived(void)
{
    GC_register_finalizer(GC_malloc(BLOCK), count_finalized, text, NULL, NULL);
}

static void collect(void)
{
    for (int i = 0; i < 3; i++) {
        GC_gcollect();
        GC_invoke_finalizers();
    }
}

static void lifetimes(void)
{
    for (int i = 0; i < MANY; i++) {
        drop_garbage();
        free_by_hand();
        lose_uncollectable();
        drop_finalized();
        drop_revived();
    }
    collect();
    printf("%zu\n", finalized);
}

static void *work(void *unused)
{
    for (int i = 0; i < MANY; i++) {
        keep_block();
        for (int j = 0; j < 20; j++)
            drop_garbage();
    }
    return unused;
}

/* The child forgets what it inherited, and keeps MANY blocks of its own. */
static void threads(void)
{
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&workers[i], NULL, work, NULL);
    pid_t child = fork();
    if (child == 0) {
        while (kept_count)
            kept[--kept_count] = NULL;
        work(NULL);
        collect();
        usleep(1200000); /* long enough to get a folder */
        _exit(0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
    int status;
    if (waitpid(child, &status, 0) != child || status != 0)
        abort();
    collect();
    printf("%d %d\n", getpid(), child);
}

static void *give_up(size_t size)
{
    printf("refused %zu\n", size);
    exit(0);
}

static NOINLINE void ask_in_vain(void)
{
    for (;;)
        memset(GC_malloc_uncollectable(BLOCK), 0, BLOCK);
}

/* libgc aborts if this overlaps what the profiler has excluded. */
static void exclude_profiler(void)
{
    struct dl_find_object profiler;
    if (_dl_find_object(dlsym(RTLD_DEFAULT, "heapsip_library"), &profiler) == 0)
        GC_exclude_static_roots(profiler.dlfo_map_start, profiler.dlfo_map_end);
}

static void refused(void)
{
    GC_set_oom_fn(give_up);
    if (GC_get_oom_fn() != give_up)
        abort();
    GC_set_max_heap_size(4 << 20);
    exclude_profiler();
    ask_in_vain();
}

int main(int count, char **arguments)
{
    GC_set_handle_fork(1);
    GC_INIT();
    if (count != 2)
        return 2;
    if (strcmp(arguments[1], "entry-points") == 0)
        entry_points();
    else if (strcmp(arguments[1], "lifetimes") == 0)
        lifetimes();
    else if (strcmp(arguments[1], "threads") == 0)
        threads();
    else
        refused();
    return 0;
}
