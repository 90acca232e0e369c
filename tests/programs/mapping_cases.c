/* Maps memory in every way: mapping_cases shapes | random | storm | resident | fragments. */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define PAGE ((size_t)4096)
#define MIB ((size_t)1 << 20)

enum { OPEN = PROT_READ | PROT_WRITE, MEMORY = MAP_PRIVATE | MAP_ANONYMOUS, THREADS = 4, SLOTS = 512 };

static void check(bool is_true)
{
    if (!is_true) {
        perror("mapping_cases");
        exit(1);
    }
}

static char *map(void *place, size_t size, int protection, int flags, int descriptor)
{
    char *start = mmap(place, size, protection, flags, descriptor, 0);
    check(start != MAP_FAILED);
    return start;
}

/* Each is named for the pages that it ends up holding. */
#define SHAPE(name, ...) \
    static NOINLINE char *name(char *start) \
    { \
        __VA_ARGS__; \
        return start; \
    }

SHAPE(rounded_holds_2, start = map(NULL, PAGE + 1, OPEN, MEMORY, -1))
SHAPE(shared_holds_3, start = map(NULL, 3 * PAGE, OPEN, MAP_SHARED | MAP_ANONYMOUS, -1))
SHAPE(copied_file_holds_1, start = map(NULL, PAGE, OPEN, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY)))
SHAPE(read_file_holds_0, start = map(start, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, open("/proc/self/exe", O_RDONLY)))
SHAPE(overlaid_holds_7, start = map(NULL, 10 * PAGE, OPEN, MEMORY, -1))
SHAPE(overlay_holds_2, map(start + 4 * PAGE, 2 * PAGE, OPEN, MEMORY | MAP_FIXED, -1))
SHAPE(reservation_holds_0, start = map(NULL, 1024 * MIB, PROT_NONE, MEMORY, -1))
SHAPE(commit_holds_5, check(mprotect(start, 6 * PAGE, OPEN) == 0 && mprotect(start, PAGE, PROT_NONE) == 0))
SHAPE(reprotect_holds_0, check(mprotect(start + PAGE, 5 * PAGE, PROT_READ) == 0))
SHAPE(moved_holds_0, start = map(NULL, 2 * PAGE, OPEN, MEMORY, -1))
SHAPE(mover_holds_900, check((start = mremap(start, 2 * PAGE, 1000 * PAGE, MREMAP_MAYMOVE)) != MAP_FAILED))
SHAPE(shrinker_holds_0, check(mremap(start, 1000 * PAGE, 900 * PAGE, 0) == start))
SHAPE(refused_holds_0, check(mremap(start, PAGE, (size_t)1 << 46, 0) == MAP_FAILED && munmap(start + 1, PAGE) != 0))

static void shapes(void)
{
    rounded_holds_2(NULL);
    shared_holds_3(NULL);
    copied_file_holds_1(NULL);
    read_file_holds_0(overlay_holds_2(overlaid_holds_7(NULL)));
    reprotect_holds_0(commit_holds_5(reservation_holds_0(NULL)));
    refused_holds_0(shrinker_holds_0(mover_holds_900(moved_holds_0(NULL))));
}

/* Changes random runs of its own pages, and maps and moves others that any thread may be given next. */
static NOINLINE void *change_at_random(void *argument)
{
    unsigned seed = (unsigned)(size_t)argument;
    enum { RESERVED, USABLE } states[SLOTS];
    char *start = map(NULL, SLOTS * PAGE, PROT_NONE, MEMORY, -1);
    for (int slot = 0; slot < SLOTS; slot++)
        states[slot] = RESERVED;
    for (int round = 0; round < 5000; round++) {
        int first = rand_r(&seed) % SLOTS, count = 1 + rand_r(&seed) % (SLOTS - first) % 24, choice = rand_r(&seed) % 4;
        int protection = choice & 1 ? OPEN : PROT_NONE;
        if (choice & 2)
            map(start + first * PAGE, count * PAGE, protection, MEMORY | MAP_FIXED, -1);
        else
            check(mprotect(start + first * PAGE, count * PAGE, protection) == 0);
        for (int slot = first; slot < first + count; slot++)
            states[slot] = protection == OPEN ? USABLE : RESERVED;
        char *passing = mremap(map(NULL, PAGE, OPEN, MEMORY, -1), PAGE, 3 * PAGE, MREMAP_MAYMOVE);
        check(munmap(passing, round % 50 ? 3 * PAGE : 2 * PAGE) == 0);
    }
    size_t bytes = 5000 / 50 * PAGE;
    for (int slot = 0; slot < SLOTS; slot++)
        bytes += states[slot] == USABLE ? PAGE : 0;
    return (void *)bytes;
}

/* Prints its id and the bytes that are left. Children that are forked meanwhile must still be able to map. */
static void random_changes(void)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        check(pthread_create(&threads[i], NULL, change_at_random, (void *)i) == 0);
    for (int i = 0, status; i < 20; i++) {
        if (fork() == 0) {
            shapes();
            _exit(0);
        }
        check(wait(&status) > 0 && status == 0);
    }
    size_t total = 0;
    for (size_t i = 0; i < THREADS; i++) {
        void *bytes;
        pthread_join(threads[i], &bytes);
        total += (size_t)bytes;
    }
    printf("%d %zu\n", getpid(), total);
}

/* 300,000 mappings of 16 KiB stay, which is more than can be recorded one by one. */
static NOINLINE void storm(void)
{
    for (int i = 0; i < 300000; i++)
        map(NULL, 4 * PAGE, PROT_READ, MEMORY, -1);
}

static void wait_for_end_of_input(void)
{
    char byte;
    puts("ready");
    fflush(stdout);
    check(read(0, &byte, 1) == 0);
}

static pthread_barrier_t barrier;

static void *use_stack(void *unused)
{
    char deep[4 * MIB];
    memset(deep, 1, sizeof deep);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

/* Touches 16 MiB of stacks, 32 MiB of a 512 MiB mapping, and 48 MiB from malloc. */
static void resident(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 * MIB);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        check(pthread_create(&thread, &attributes, use_stack, NULL) == 0);
    pthread_barrier_wait(&barrier);
    memset(map(NULL, 512 * MIB, OPEN, MEMORY, -1), 1, 32 * MIB);
    for (int i = 0; i < 48; i++)
        memset(malloc(MIB), 1, MIB);
    wait_for_end_of_input();
}

/* Keeps 10 MB of 200, evenly spread. */
static void fragments(void)
{
    enum { BLOCKS = 200000, BYTES = 1000 };
    static char *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = memset(malloc(BYTES), 1, BYTES);
    for (int i = 0; i < BLOCKS; i++)
        if (i % 20 != 19)
            free(blocks[i]);
    wait_for_end_of_input();
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"shapes", shapes},
                 {"random", random_changes},
                 {"storm", storm},
                 {"resident", resident},
                 {"fragments", fragments}};
    for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(arguments[1], cases[i].name) == 0)
            return cases[i].run(), 0;
    return 2;
}
