/* cases NAME: what depends on the C library. Each function that allocates keeps a megabyte, unless it says otherwise.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 1000000, ROUNDS = 300 };

static char text[SIZE];
static void *volatile kept;

static void by_copy(void)
{
    kept = strdup(text);
}

static void by_zeroes(void)
{
    kept = calloc(1, SIZE);
}

static void by_alignment(void)
{
    assert(posix_memalign((void **)&kept, 4096, SIZE) == 0);
}

static void by_printing(void)
{
    assert(asprintf((char **)&kept, "%s", text) > 0);
}

static int in_comparison(const void *left, const void *right)
{
    kept = malloc(SIZE);
    return left < right;
}

static void by_sorting(void)
{
    int pair[2] = {0};
    qsort(pair, 2, sizeof *pair, in_comparison);
}

static void through_libc(void)
{
    memset(text, 'x', SIZE - 1);
    by_copy();
    by_zeroes();
    by_alignment();
    by_printing();
    by_sorting();
}

static void *from_plugin(const char *path, const char *name, void **plugin)
{
    assert((*plugin = dlopen(path, RTLD_NOW)));
    return dlsym(*plugin, name);
}

static void call_plugin(const char *path, const char *name)
{
    void *plugin, *(*function)(size_t) = from_plugin(path, name, &plugin);
    kept = function(SIZE / 10);
    dlclose(plugin);
}

static int is_done;

/* Generated code is in no object, so each of these samples searches the whole list of objects. */
static void *allocate_in_generated_code(void *unused)
{
    /* push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *(*call)(size_t, void *(*)(size_t)) = memcpy(page, code, sizeof code);
    while (!__atomic_load_n(&is_done, __ATOMIC_ACQUIRE))
        free(call(20000, malloc));
    return unused;
}

#ifdef WITH_THREADS
#include <pthread.h>

/* An old loader has a gap of 2 MiB between its segments. With all room above taken, the next mappings land in it. */
static void fill_down_to_the_loader(void)
{
    uintptr_t page;
    do
        page = (uintptr_t)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    while (page > getauxval(AT_BASE) + (2 << 20));
}

/* Keeps 30 MB in each of two plugins, which take turns at one address. A third cannot be loaded. */
static void reload(void)
{
    pthread_t searchers[3];
    fill_down_to_the_loader();
    for (int i = 0; i < 3; i++)
        assert(pthread_create(&searchers[i], NULL, allocate_in_generated_code, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        call_plugin("./first.so", "in_first");
        assert(!dlopen("./broken.so", RTLD_NOW));
        call_plugin("./second.so", "in_the_second");
    }
    __atomic_store_n(&is_done, 1, __ATOMIC_RELEASE);
    for (int i = 0; i < 3; i++)
        pthread_join(searchers[i], NULL);
}
#endif

static void *in_thread(void *unused)
{
    kept = malloc(SIZE);
    return unused;
}

/* Without WITH_THREADS and on an old glibc, it is the plugin that brings libpthread. */
static void late_threads(void)
{
    void *plugin;
    int (*run_in_thread)(void *(*)(void *)) = from_plugin("./first.so", "run_in_thread", &plugin);
    assert(run_in_thread(in_thread) == 0);
}

/* A program that looks for a function finds our hook, also where libc has no such function. */
static void probe(void)
{
    int (*protect)(void *, size_t, int, int) = dlsym(RTLD_DEFAULT, "pkey_mprotect");
    void *(*allocate_pages)(size_t) = dlsym(RTLD_DEFAULT, "pvalloc");
    void *page = allocate_pages(1);
    assert(page && (size_t)page % 4096 == 0);
    assert(protect(page, 4096, PROT_READ | PROT_WRITE, -1) == 0 || errno == ENOSYS);
}

/* A second argument is a shell command to run afterwards. */
int main(int count, char **arguments)
{
    if (strcmp(arguments[1], "through-libc") == 0)
        through_libc();
    else if (strcmp(arguments[1], "late-threads") == 0)
        late_threads();
    else if (strcmp(arguments[1], "probe") == 0)
        probe();
#ifdef WITH_THREADS
    else if (strcmp(arguments[1], "reload") == 0)
        reload();
#endif
    else
        return 2;
    if (getenv("LINGER")) /* a descendant that is small and brief leaves no profile */
        sleep(2);
    return count > 2 ? system(arguments[2]) != 0 : 0;
}
