/* A pool that changes the top byte of a block's address between handing it out and taking it back, as allocators that
 * tag memory do. Only a CPU that ignores that byte takes the two for one address.
 * It also names blocks that differ only above bit 48, as a program with 52-bit addresses has them. */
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

static __attribute__((noinline)) void keep_high_blocks(int heap)
{
    for (int i = 0; i < BLOCKS; i++) {
        for (uintptr_t high = 0; high < 16; high++)
            heapsip_allocated(heap, (const void *)((uintptr_t)pool[0][i] | high << 48), BLOCK_BYTES);
        for (uintptr_t high = 0; high < 16; high += 2)
            heapsip_freed(heap, (const void *)((uintptr_t)pool[0][i] | high << 48));
    }
}

int main(void)
{
    keep_high_blocks(heapsip_heap("high"));
    keep_blocks(heapsip_heap("tagged"));
    drop_blocks(heapsip_heap("tagged"));
    return 0;
}
