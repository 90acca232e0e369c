/* Makes the library grow each of its tables, in a parent and in a fork child, and checks that nothing of its own was
 * harmed. With every block sampled, `tour_keeps` holds 600,000 bytes. */
#include <dlfcn.h>
#include <heapsip.h>
#include <sys/mman.h>

#include "tests/programs/program.h"

enum { BLOCKS = 6000, SIZE = 100, PAGES = 1200 };

static char *blocks[BLOCKS];

SITE void tour_keeps(void)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        errno = EDOM;
        CHECK((blocks[i] = malloc(SIZE)) && errno == EDOM, "malloc failed, or changed errno");
        memset(blocks[i], (char)i, SIZE);
    }
}

static void *churn_a_little(void *unused)
{
    churn_bytes(MIB);
    return unused;
}

static void map_and_cut(void)
{
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 2 * PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED, "mmap failed");
    for (size_t i = 0; i < PAGES; i++)
        CHECK(munmap(memory + 2 * i * page, page) == 0, "munmap failed");
    CHECK(mremap(memory + page, page, 8 * page, MREMAP_MAYMOVE) != MAP_FAILED, "mremap failed");
}

static void make_labels(void)
{
    for (int i = 0; i < 300; i++) {
        char label[1000];
        snprintf(label, sizeof label, "%900d", i);
        heapsip_label(label);
    }
    heapsip_label(NULL);
}

static void check_and_free_blocks(void)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        CHECK(all_bytes(blocks[i], SIZE, (unsigned char)i), "a block was overwritten");
        free(blocks[i]);
    }
}

int main(void)
{
    tour_keeps();
    join_thread(start_thread(churn_a_little, NULL));
    map_and_cut();
    make_labels();
    dlclose(must_dlopen("libm.so.6", RTLD_NOW));
    CHECK(!malloc(opaque(SIZE_MAX / 2)), "an impossible block was granted");
    pid_t child = must_fork();
    if (child == 0) {
        check_and_free_blocks();
        map_and_cut();
    } else {
        EXPECT_EXIT(child, 0);
        CHECK(wait(NULL) < 0, "it has a child that it did not make");
    }
    CHECK(next_open_fd(3) < 0, "a descriptor was left open");
    return 0;
}
