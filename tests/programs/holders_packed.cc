// Fills the heap of whichever allocator is preloaded, leaves freed blocks in all of its caches and lists, and prints
// what that allocator itself says. g_kept holds `kept` bytes in usable sizes, g_vectors `vectors`, and `lost` are lost.
// The argument "huge" adds a block of over 2 GiB, and "corrupt" breaks a free list.
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include <cstdint>
#include <vector>

#include "tests/programs/holders_support.h"

enum { THREADS = 6, SLOTS = 6000, PAIRS = 2000, LOST = 500 };

void *g_kept[THREADS + 1][SLOTS], *g_dangling[THREADS + 1][SLOTS];
std::vector<char> *g_vectors;
void *g_neighbours[PAIRS];
static pthread_barrier_t filled, emptied;

static void *make(size_t size, bool aligned)
{
    void *block = aligned ? memalign(256, size) : malloc(size);
    memset(block, 0, malloc_usable_size(block));
    return block;
}

static void fill(size_t row)
{
    unsigned seed = (unsigned)row;
    for (int i = 0; i < SLOTS; i++) {
        size_t size = (size_t)rand_r(&seed) % (i % 500 == 0 ? 700000 : i % 10 ? 150 : 5000) + 1;
        g_kept[row][i] = make(size, false);
        g_dangling[row][i] = make(size, i % 50 == 1);
    }
}

// Half are freed by the thread that made them, and half by the next. Odd threads then end.
static void *work(void *argument)
{
    size_t row = (size_t)argument;
    fill(row);
    pthread_barrier_wait(&filled);
    for (int i = 0; i < SLOTS; i++)
        free(g_dangling[(row + i % 2) % THREADS][i]);
    pthread_barrier_wait(&emptied);
    if (row % 2 == 0)
        pause();
    return nullptr;
}

// The end of each vector's room is the start of another variable's block.
static NOINLINE size_t make_vectors()
{
    g_vectors = static_cast<std::vector<char> *>(make(PAIRS * sizeof(std::vector<char>), false));
    size_t bytes = malloc_usable_size(g_vectors);
    for (int i = 0; i < PAIRS; i++) {
        g_vectors[i].resize(2048);
        g_vectors[i].resize(i % 3 * 1024);
        bytes += malloc_usable_size(g_vectors[i].data());
        g_neighbours[i] = make(2048, false);
    }
    return bytes;
}

static NOINLINE size_t lose()
{
    size_t bytes = 0;
    for (size_t i = 1; i <= LOST; i++)
        bytes += malloc_usable_size(make(3000 + i * 40, false));
    return bytes;
}

// The bytes in use by the allocator's own count, without its caches; 0 if it keeps none.
static size_t own_total()
{
    size_t bytes = 0, size = sizeof bytes;
    uint64_t epoch = 1;
    if (auto control = (int (*)(const char *, void *, size_t *, void *, size_t))dlsym(RTLD_DEFAULT, "mallctl")) {
        control("epoch", nullptr, nullptr, &epoch, sizeof epoch);
        control("stats.allocated", &bytes, &size, nullptr, 0);
        size_t cached = 0;
        control("stats.arenas.4096.tcache_bytes", &cached, &size, nullptr, 0);
        return bytes - cached;
    }
    if (auto get = (int (*)(const char *, size_t *))dlsym(RTLD_DEFAULT, "MallocExtension_GetNumericProperty"))
        get("generic.current_allocated_bytes", &bytes);
    return bytes;
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    static char buffer[BUFSIZ]; // The end of one on the heap would point to some other block.
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    size_t lost = lose(), vectors = make_vectors(), kept = 0;
    pthread_t threads[THREADS];
    pthread_barrier_init(&filled, nullptr, THREADS);
    pthread_barrier_init(&emptied, nullptr, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], nullptr, work, (void *)i);
    pthread_barrier_wait(&emptied);
    for (size_t i = 1; i < THREADS; i += 2)
        pthread_join(threads[i], nullptr);
    g_kept[THREADS][0] = realloc(make(20000000, false), 24000000);
    memset(g_kept[THREADS][0], 0, malloc_usable_size(g_kept[THREADS][0]));
    if (strcmp(mode, "huge") == 0)
        g_kept[THREADS][1] = malloc(2200000000);
    g_dangling[THREADS][0] = make(9000000, false);
    free(g_dangling[THREADS][0]);
    for (auto &row : g_kept)
        for (void *block : row)
            kept += malloc_usable_size(block);
    printf("{\"kept\": %zu, \"vectors\": %zu, \"lost\": %zu, ", kept, vectors, lost);
    printf("\"total\": %zu}\n", own_total());
    if (strcmp(mode, "corrupt") == 0) { // a write after free
        void *block = make(100, false);
        g_dangling[THREADS][1] = block;
        free(block);
        *(volatile uint64_t *)g_dangling[THREADS][1] = 0x1230;
    }
    wipe_stack();
    say_ready();
    pause();
}
