/* Puts glibc's heap in the state that the argument names, and prints "ready". g_kept holds 10 MB in each.
 * With a second argument it then ends. */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/programs/holders_support.h"

enum { THREADS = 12, SLOTS = 4000 };

struct link *g_kept, *g_by_thread[THREADS];
void *g_slots[THREADS][SLOTS];
__thread uint64_t g_false_bin[3];
uint64_t __like_libcs_number; /* falls into a block where the heap lies low */
static pthread_barrier_t built;

static void churn(void **slots, unsigned *seed, int steps)
{
    for (int i = 0; i < steps; i++) {
        void **slot = &slots[rand_r(seed) % SLOTS];
        size_t size = (size_t)rand_r(seed) % (i % 1000 == 0 ? 300000 : i % 10 ? 120 : 3000) + 1;
        void *old = *slot;
        *slot = NULL;
        free(old);
        *slot = i % 50 ? malloc(size) : memalign(256, size);
    }
}

/* Leaves chunks in the thread's cache, in fast bins and in the other bins. */
static void *free_all(void *slots)
{
    unsigned seed = 1;
    churn(slots, &seed, 20000);
    for (void **slot = slots; slot < (void **)slots + SLOTS; slot++)
        free(*slot); /* and the pointer dangles */
    pthread_barrier_wait(&built);
    pause();
    return NULL;
}

static void *fill_heaps(void *list)
{
    *(struct link **)list = make_list(list == g_by_thread ? 150 : 1);
    wipe_stack();
    pthread_barrier_wait(&built);
    pause();
    return NULL;
}

static void *churn_forever(void *slots)
{
    for (unsigned seed = (unsigned)gettid();;)
        churn(slots, &seed, 100000);
    return NULL;
}

static void *allocate_and_end(void *unused)
{
    void *block = malloc(100);
    escape(block);
    free(block);
    return unused;
}

static void *start_threads_forever(void *unused)
{
    for (pthread_t thread;;)
        if (pthread_create(&thread, NULL, allocate_and_end, NULL) == 0)
            pthread_join(thread, NULL);
    return unused;
}

static void start_threads(void *(*body)(void *), int count, void *first, size_t stride)
{
    pthread_barrier_init(&built, NULL, (unsigned)count + 1);
    pthread_t thread;
    for (int i = 0; i < count; i++)
        pthread_create(&thread, NULL, body, (char *)first + i * stride);
}

static NOINLINE void keep(int megabytes)
{
    struct link *list = make_list(megabytes), *last = list;
    while (last->next)
        last = last->next;
    last->next = g_kept;
    g_kept = list;
}

/* The same losses on every run, for valgrind to judge as well. */
static NOINLINE void lose_at_random(void)
{
    enum { NODES = 3000, FIELDS = 3 };
    void ***nodes = calloc(NODES, sizeof *nodes);
    unsigned seed = 7;
    for (int i = 0; i < NODES; i++)
        nodes[i] = calloc(1, 40 + 16 * (size_t)(rand_r(&seed) % 50));
    for (int i = 0; i < NODES * FIELDS; i++)
        if (rand_r(&seed) % 2)
            nodes[i / FIELDS][i % FIELDS] = (char *)nodes[rand_r(&seed) % NODES] + rand_r(&seed) % 30;
    for (int i = 0; i < 20; i++)
        g_slots[0][i] = nodes[i];
    memset(nodes, 0, NODES * sizeof *nodes);
    free(nodes);
}

static NOINLINE void disturb(const char *state)
{
    if (strcmp(state, "sbrk") == 0)
        memset(sbrk(12345), 0x21, 12345);
    if (strcmp(state, "no-brk") == 0 && mmap((char *)sbrk(0) + 8192 - (uintptr_t)sbrk(0) % 4096, 4096, PROT_READ,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
        abort();
    if (strcmp(state, "lookalike") == 0) {
        uint64_t *data = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        data[512 + 1] = 0x40002; /* as in the header of a mapped chunk */
        g_slots[0][0] = malloc(200000);
    }
    if (strcmp(state, "false-bin") == 0) { /* as in jemalloc's cache of a thread, with one block in it */
        uint64_t top = (uintptr_t)g_kept, empty = (uint16_t)(top + 8);
        g_false_bin[0] = top;
        g_false_bin[2] = empty << 32 | (uint64_t)(uint16_t)top << 16 | empty;
    }
    if (strcmp(state, "corrupt") == 0)
        memset(g_kept->next + 1, 0x55, 8);
    if (strcmp(state, "lost") == 0)
        lose_at_random();
}

int main(int count, char **arguments)
{
    const char *state = count > 1 ? arguments[1] : "";
    keep(5);
    disturb(state);
    keep(5);
    if (strcmp(state, "freed") == 0) {
        __like_libcs_number = (uint32_t)(uintptr_t)&g_kept->next->payload[100];
        start_threads(free_all, THREADS, g_slots, sizeof *g_slots);
        pthread_barrier_wait(&built);
    } else if (strcmp(state, "arenas") == 0) {
        start_threads(fill_heaps, THREADS, g_by_thread, sizeof *g_by_thread);
        pthread_barrier_wait(&built);
    } else if (strcmp(state, "busy") == 0) {
        start_threads(churn_forever, 3, g_slots, sizeof *g_slots);
        start_threads(start_threads_forever, 2, g_slots, 0);
    } else if (strcmp(state, "first-ended") == 0) {
        start_threads(fill_heaps, 1, g_by_thread + 1, 0);
        pthread_barrier_wait(&built);
    } else if (strcmp(state, "forked") == 0 && fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
    wipe_stack();
    say_ready();
    if (strcmp(state, "busy-alone") == 0)
        churn_forever(g_slots);
    if (strcmp(state, "first-ended") == 0)
        pthread_exit(NULL);
    if (count < 3)
        pause();
}
