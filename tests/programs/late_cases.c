/* Hosts that attach the library to themselves while they run. A function named must_be_freed keeps nothing. */
#include <dirent.h>
#include <sys/prctl.h>
#if __has_include(<threads.h>)
#include <threads.h>
#endif

#include "tests/programs/late.h"
#include "tests/programs/program.h"

enum { SIZE = 4096 };

static char **arguments;
static void *(*volatile saved_malloc)(size_t) = malloc;
static void (*volatile saved_free)(void *) = free;
static void *(*volatile saved_realloc)(void *, size_t) = realloc;
static int (*volatile saved_munmap)(void *, size_t) = munmap;

static SITE void *must_be_freed(void)
{
    return malloc(SIZE);
}

static SITE void *must_be_unmapped(void)
{
    return mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static SITE void keep_by_saved_pointer(void)
{
    CHECK(saved_malloc(SIZE) && mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), "failed");
}

/* An allocator may cut these from larger blocks, which it asks itself for. */
static SITE void must_be_freed_aligned(void)
{
    void *blocks[64];
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK(posix_memalign(&blocks[i], 8 << i % 12, 24 + i * i * i) == 0, "posix_memalign failed");
    for (size_t i = 0; i < COUNT(blocks); i++)
        saved_free(blocks[i]);
}

static SITE void must_be_freed_in_libc(void)
{
    FILE *file = fopen("/proc/self/maps", "r");
    char *line = malloc(1);
    size_t size = 1;
    CHECK(file && getline(&line, &size, file) > 0, "cannot read");
    fclose(file);
    free(line);
    closedir(opendir("/"));
}

static void (*releaser(const char *path, int flags))(void *)
{
    return (void (*)(void *))must_dlsym(must_dlopen(path, flags), "release");
}

#if __has_include(<threads.h>)
static int return_at_once(void *unused)
{
    return unused != NULL;
}

/* This calls pthread_create with attributes that are no pointer. */
static void run_standard_thread(void)
{
    thrd_t thread;
    CHECK(thrd_create(&thread, return_at_once, NULL) == thrd_success, "thrd_create failed");
    CHECK(thrd_join(thread, NULL) == thrd_success, "thrd_join failed");
}
#else
static void run_standard_thread(void)
{
}
#endif

/* The blocks are all made first, since a sample also ends when its address is used again. */
static void frees(void)
{
    void *earlier = malloc(SIZE);
    void (*ways[4])(void *) = {saved_free, releaser(arguments[2], RTLD_NOW), free};
    late_attach(true);
    CHECK(saved_free == free, "the address of free has changed");
    ways[3] = releaser(arguments[3], RTLD_LAZY);
    keep_by_saved_pointer();
    run_standard_thread();
    void *blocks[5], *mapping = must_be_unmapped();
    for (size_t i = 0; i < 5; i++)
        blocks[i] = must_be_freed();
    must_be_freed_in_libc();
    must_be_freed_aligned();
    blocks[4] = saved_realloc(blocks[4], 8 * SIZE);
    for (size_t i = 0; i < 4; i++)
        ways[i](blocks[i]);
    saved_munmap(mapping, MIB);
    free(earlier);
}

/* The library lands beyond the reach of a jump, and so does the room below libc. */
static void far(void)
{
    const uintptr_t libc = (uintptr_t)dlsym(RTLD_NEXT, "getpid"), reach = (uintptr_t)3 << 30;
    for (size_t size = reach; size >= SIZE; size /= 4) {
        char *filler;
        while ((filler = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) !=
                   MAP_FAILED &&
               (uintptr_t)filler + size + reach > libc)
            continue;
    }
    CHECK(libc - (uintptr_t)late_function() > reach / 3 * 2, "the library is near");
    frees();
}

static void no_writable_code(void)
{
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) != 0)
        CHECK(errno == EINVAL, "prctl failed"); /* before Linux 6.3 */
    frees();
}

static SITE void keep_in_parent(void)
{
    keep_blocks(1, SIZE);
}

static SITE void keep_in_child(void)
{
    keep_blocks(2, SIZE);
}

static SITE void keep_while_detached(void)
{
    keep_blocks(100, SIZE);
}

static void forks(void)
{
    late_attach(true);
    keep_in_parent();
    void *block = must_be_freed();
    pid_t child = must_fork();
    saved_free(block);
    if (child == 0) {
        sleep_ms(1100); /* a fork that is younger gets no profile */
        keep_in_child();
        late_detach();
        keep_while_detached();
        _exit(0);
    }
    CHECK(wait_status(child) == 0, "the child failed");
    late_detach();
    if ((child = must_fork()) == 0) {
        keep_while_detached();
        _exit(0);
    }
    CHECK(wait_status(child) == 0, "the child failed");
}

static size_t count_mappings(const char *part)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    size_t count = 0;
    while (fgets(line, sizeof line, maps))
        count += strstr(line, part) != NULL;
    fclose(maps);
    return count;
}

static SITE void *keep_in_last_round(void)
{
    return malloc(SIZE);
}

static void *map_and_churn(void *unused)
{
    munmap(must_be_unmapped(), MIB);
    churn_bytes(MIB / 4);
    return unused;
}

static void rounds(void)
{
    unsigned char code[16];
    memcpy(code, (void *)saved_free, sizeof code);
    int first_free_descriptor = dup(0);
    close(first_free_descriptor);
    long size = 0;
    void *held = NULL;
    for (int round = 0; round < 100; round++) {
        late_attach(false);
        CHECK(count_mappings(".ledger") > 0 && memcmp(code, (void *)saved_free, sizeof code) != 0, "not attached");
        free(held);
        held = must_be_freed();
        pthread_t thread = start_thread(map_and_churn, NULL);
        join_thread(thread);
        late_detach();
        CHECK(count_mappings(".ledger") == 0, "the ledger is still mapped");
        CHECK(memcmp(code, (void *)saved_free, sizeof code) == 0, "free is still patched");
        size = round == 3 ? status_field("VmSize") : size;
    }
    CHECK(status_field("VmSize") - size < 256, "it grew by %ld KiB", status_field("VmSize") - size);
    CHECK(dup(0) == first_free_descriptor, "a descriptor is left");
    keep_while_detached();
    late_attach(true);
    free(held);
    CHECK(keep_in_last_round(), "malloc failed");
    late_detach();
    keep_while_detached();
}

/* As if the command were killed after each change in turn. */
static void interruptions(void)
{
    size_t count = late_ask(HS_ATTACH_START, false)->change_count;
    for (size_t written = 0; written < count; written++) {
        late_write(late_ask(HS_ATTACH_START, false), written, false);
        churn_bytes(MIB / 16);
        pid_t child = must_fork();
        if (child == 0) {
            churn_bytes(MIB / 16);
            _exit(0);
        }
        CHECK(wait_status(child) == 0, "a child failed after %zu changes", written);
        if (written % 2)
            late_detach();
    }
    late_attach(true);
    CHECK(keep_in_last_round(), "malloc failed");
}

static int is_over;

static void *work(void *unused)
{
    for (unsigned step = 0; !__atomic_load_n(&is_over, __ATOMIC_RELAXED); step++) {
        void *block = realloc(malloc(100), step % 16 ? 5000 : MIB);
        munmap(mremap(must_be_unmapped(), MIB, 2 * MIB, MREMAP_MAYMOVE), 2 * MIB);
        free(block);
        if (step % 64 == 0)
            join_thread(start_thread(map_and_churn, NULL));
        pid_t child = step % 256 ? -1 : must_fork();
        if (child == 0) {
            churn_bytes(MIB / 16);
            _exit(0);
        }
        CHECK(child < 0 || wait_status(child) == 0, "a child failed");
    }
    return unused;
}

/* The jumps stay, so the threads are inside the hooks whenever the ledger goes. */
static void busy(void)
{
    pthread_t threads[3];
    late_attach(false);
    for (size_t i = 0; i < 3; i++)
        threads[i] = start_thread(work, NULL);
    for (long round = 0; round < strtol(arguments[2], NULL, 10); round++) {
        late_ask(HS_ATTACH_STOP, false);
        late_attach(false);
        sleep_ms(1);
    }
    late_ask(HS_ATTACH_STOP, false);
    late_attach(true);
    __atomic_store_n(&is_over, 1, __ATOMIC_RELAXED);
    for (size_t i = 0; i < 3; i++)
        join_thread(threads[i]);
    CHECK(keep_in_last_round(), "malloc failed");
}

static SITE void *refresh_cache(size_t size)
{
    return memset(malloc(size), 1, size);
}

static SITE void *remember(size_t size)
{
    return memset(malloc(size), 1, size);
}

/* A full cache of 120 MB, of which it replaces two thirds, while it leaks the given bytes for each entry. */
static void cache(void)
{
    enum { ENTRIES = 30000, STEPS = 200, REPLACED = ENTRIES / 3 * 2 / STEPS };
    static void *entries[ENTRIES];
    size_t leaked = strtoul(arguments[2], NULL, 10);
    for (size_t i = 0; i < ENTRIES; i++)
        entries[i] = refresh_cache(4000);
    late_attach(true);
    for (size_t i = 0; i < (size_t)STEPS * REPLACED; i++) {
        free(entries[i]);
        entries[i] = refresh_cache(4000);
        CHECK(!leaked || remember(leaked), "malloc failed");
        if (i % REPLACED == 0)
            sleep_ms(15);
    }
    late_detach();
}

int main(int count, char **given)
{
    static const struct scenario scenarios[] = {
        {"frees", frees},   {"far", far},   {"no-writable-code", no_writable_code}, {"forks", forks},
        {"rounds", rounds}, {"busy", busy}, {"interruptions", interruptions},       {"cache", cache},
    };
    arguments = given;
    return run_scenario(scenarios, sizeof scenarios / sizeof *scenarios, count > 1 ? given[1] : NULL);
}
