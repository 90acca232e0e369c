/* Uses all of heapsip.h, and prints whether it is being profiled. */
#include <heapsip.h>

#include "tests/programs/program.h"

static char pool[1000][100];

SITE void from_pool(int heap)
{
    for (size_t i = 0; i < COUNT(pool); i++)
        heapsip_allocated(heap, pool[i], sizeof pool[i]);
    for (size_t i = 0; i < 400; i++)
        heapsip_freed(heap, pool[i]);
}

SITE void *briefly(size_t size)
{
    return malloc(size);
}

SITE void *unlabelled(void *unused)
{
    keep_blocks(1, 500);
    return unused;
}

int main(void)
{
    errno = EDOM;
    from_pool(heapsip_heap("pool"));
    CHECK(heapsip_heap("malloc") == -1, "a pool took the name of malloc's heap");

    heapsip_label("tenant-7");
    keep_blocks(3, 1000);
    CHECK(errno == EDOM, "errno changed");
    join_thread(start_thread(unlabelled, NULL));
    heapsip_label(NULL);
    unlabelled(NULL);

    int profiled = 0;
    for (size_t size = 10000; size <= 20000; size += 10000) {
        void *block = briefly(size);
        profiled = heapsip_request_profile();
        free(block);
    }
    printf("%d\n", profiled);
    return 0;
}
