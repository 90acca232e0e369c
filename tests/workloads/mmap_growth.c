/* Growth that never passes through malloc. add_segment keeps 1 MiB per call,
 * after an mremap and three partial munmaps. reserve_arena takes 1 GiB of
 * PROT_NONE address space and commits 8 MiB of it. map_scratch keeps nothing. */
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>

#include "pace.h"

#define MIB ((size_t)1 << 20)
#define PART (MIB / 4)
#define RESERVED (1024 * MIB)
#define COMMITTED (8 * MIB)
#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)

enum { SEGMENTS = 152, SCRATCH_PER_SEGMENT = 4 };

static void check(int ok, const char *what)
{
    if (!ok) {
        perror(what);
        exit(1);
    }
}

NOINLINE void reserve_arena(void)
{
    char *p = mmap(NULL, RESERVED, PROT_NONE, ANON | MAP_NORESERVE, -1, 0);
    check(p != MAP_FAILED, "mmap");
    check(mprotect(p, COMMITTED, RW) == 0, "mprotect");
    memset(p, 1, COMMITTED);
    escape(p);
}

/* Eight parts end up as  - T T - T U - -  (unmapped, Touched, Untouched). */
NOINLINE void add_segment(void)
{
    char *p = mmap(NULL, 4 * PART, RW, ANON, -1, 0);
    check(p != MAP_FAILED, "mmap");
    p = mremap(p, 4 * PART, 8 * PART, MREMAP_MAYMOVE);
    check(p != MAP_FAILED, "mremap");
    check(munmap(p, PART) == 0, "munmap head");
    check(munmap(p + 3 * PART, PART) == 0, "munmap middle");
    check(munmap(p + 6 * PART, 2 * PART) == 0, "munmap tail");
    madvise(p + 4 * PART, 2 * PART, MADV_NOHUGEPAGE); /* keeps U out of a huge page */
    memset(p + PART, 1, 2 * PART);
    memset(p + 4 * PART, 1, PART);
    escape(p);
}

NOINLINE void map_scratch(void)
{
    char *p = mmap64(NULL, MIB, RW, ANON, -1, 0);
    check(p != MAP_FAILED, "mmap64");
    memset(p, 1, PART);
    escape(p);
    check(munmap(p, MIB) == 0, "munmap");
}

int main(void)
{
    double start = now();
    reserve_arena();
    for (int i = 0; i < SEGMENTS; i++) {
        add_segment();
        for (int j = 0; j < SCRATCH_PER_SEGMENT; j++)
            map_scratch();
        pace(start, i + 1, SEGMENTS);
    }
    size_t kept = SEGMENTS * 4 * PART, touched = SEGMENTS * 3 * PART;
    printf("reserve_arena: prot_none_bytes=%zu mapped_bytes=%zu touched_bytes=%zu\n", RESERVED - COMMITTED, COMMITTED,
           COMMITTED);
    printf("add_segment: mapped_bytes=%zu touched_bytes=%zu\n", kept, touched);
    report(kept, "add_segment");
    return 0;
}
