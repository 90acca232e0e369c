/* mapping_storm ROUNDS: maps, touches and unmaps 16 KiB, and prints the CPU nanoseconds of a round. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 16384 };

int main(int count, char **arguments)
{
    long rounds = count == 2 ? strtol(arguments[1], NULL, 10) : 0;
    for (long i = 0; i < rounds; i++) {
        volatile char *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return 1;
        *memory = 1;
        munmap((void *)memory, BYTES);
    }
    printf("%f\n", (double)clock() * 1e9 / CLOCKS_PER_SEC / (double)rounds);
    return 0;
}
