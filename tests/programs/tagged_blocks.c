/* A pool that changes the top byte of a block's address between handing it out and taking it back, as allocators that
 * tag memory do. Only a CPU that ignores that byte takes the two for one address. */
#include <heapsip.h>
#include <stdint.h>

enum { BLOCKS = 100, BLOCK_BYTES = 1000 };

static char pool[2][BLOCKS][BLOCK_BYTES];

static const void *tagged(const void *block, uintptr_t tag)
{
    return (const void *)((uintptr_t)block | tag << 56);
}

static __attribute__((noinline)) void keep_blocks(int heap)
{
    for (int i = 0; i < BLOCKS; i++)
        heapsip_allocated(heap, tagged(pool[0][i], 0xf3), BLOCK_BYTES);
}

static __attribute__((noinline)) void drop_blocks(int heap)
{
    for (int i = 0; i < BLOCKS; i++) {
        heapsip_allocated(heap, tagged(pool[1][i], 0x05), BLOCK_BYTES);
        heapsip_freed(heap, tagged(pool[1][i], 0x0a));
    }
}

int main(void)
{
    keep_blocks(heapsip_heap("tagged"));
    drop_blocks(heapsip_heap("tagged"));
    return 0;
}
