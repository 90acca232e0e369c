/* Would a `free` of fewer instructions be quicker? On x86-64, only `bt` reads a filter without its address in a
 * register. Prints the nanoseconds that each of three hooks adds to a pair of 16 to 128 B, over one that only forwards:
 * a line for each round, with the library's own six instructions, then five, then four. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define HOOK(name, test) \
    void name(void *block); \
    __asm__(".pushsection .text; .p2align 5; .globl " #name "; " #name ": " test \
            "; jmp *free@GOTPCREL(%rip); 1: ud2; .popsection")

__asm__(".lcomm filter, 524288");
HOOK(only_forwards, "");
HOOK(by_bytes, "lea filter(%rip), %rdx; imul $29, %edi, %eax; shr $13, %eax; cmpb $0, (%rdx, %rax); jne 1f");
HOOK(by_bits, "imul $29, %edi, %eax; shr $13, %eax; bt %eax, filter(%rip); jc 1f");
HOOK(by_fewer_bits, "rorx $8, %edi, %eax; bt %ax, filter + 4096(%rip); jc 1f");

enum { ROUNDS = 2001, PAIRS = 20000 };

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline __attribute__((always_inline)) double time_pair(void (*hook)(void *))
{
    static void *blocks[256];
    uint64_t state = 1;
    double start = nanoseconds();
    for (int i = 0; i < PAIRS; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        hook(blocks[state >> 56]);
        blocks[state >> 56] = malloc(16 + ((state >> 20 & 0xffffff) * 113 >> 24));
    }
    return (nanoseconds() - start) / PAIRS;
}

int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        time_pair(only_forwards); /* warms the caches again after printing */
        double least = time_pair(only_forwards);
        double six = time_pair(by_bytes), five = time_pair(by_bits), four = time_pair(by_fewer_bits);
        printf("%.3f %.3f %.3f\n", six - least, five - least, four - least);
    }
    return 0;
}
