/* A table whose 32-bit keys and stale padding spell addresses inside g_buffer, which spans a multiple of 4 GiB.
 * Its entries really share a second block with g_other. */
#include <stdint.h>
#include <sys/mman.h>

#include "tests/programs/holders_support.h"

enum { BUFFER_BYTES = 40 * MEGABYTE, SHARED_BYTES = 5 * MEGABYTE, ENTRY_BYTES = 200 };

struct entry {
    struct entry *next;
    uint32_t key, padding;
    char *shared;
    char payload[ENTRY_BYTES - 24];
};

char *g_buffer, *g_other;
struct entry *g_table;

static uintptr_t reserve(size_t size)
{
    return (uintptr_t)mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Mappings go downwards, so a reservation decides where the next ones land. */
static NOINLINE void build(void)
{
    const uintptr_t window = (uintptr_t)1 << 32;
    uintptr_t top = reserve(window), boundary = (top & -window) - window;
    reserve(top - boundary - BUFFER_BYTES / 2);
    g_other = malloc(SHARED_BYTES);
    g_buffer = malloc(BUFFER_BYTES);
    if (boundary - (uintptr_t)g_buffer > BUFFER_BYTES - MEGABYTE)
        exit(1);
    for (uint32_t key = 0; key < MEGABYTE / ENTRY_BYTES; key++) {
        struct entry *entry = malloc(sizeof *entry + (key == 7 ? 16 : 0)); /* as glibc's chunks vary */
        *entry = (struct entry){g_table, key, (uint32_t)(boundary >> 32), g_other + 64, ""};
        g_table = entry;
    }
}

int main(void)
{
    build();
    wipe_stack();
    say_ready();
    pause();
}
