/* A heap for holders.bench: big_heap SHAPE BLOCKS. A block takes 112 bytes, so 10 million take just over 1 GiB.
 * It prints how many seconds one thread takes to copy that much: with memcpy to fresh and to touched memory, and with
 * process_vm_readv. Then it waits. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK_BYTES = 112, FIELDS = 13 };

void *g_heap;

static double time_copy(void *to, void *from, size_t size, bool by_kernel)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (!by_kernel)
        memcpy(to, from, size);
    else if (process_vm_readv(getpid(), &(struct iovec){to, size}, 1, &(struct iovec){from, size}, 1, 0) !=
             (ssize_t)size)
        exit(1);
    __asm__ volatile("" : : "r"(to) : "memory");
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9;
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    size_t blocks = strtoul(arguments[2], NULL, 10), bytes = blocks * CHUNK_BYTES;
    void ***all = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < blocks; i++)
        all[i] = calloc(FIELDS, sizeof(void *));
    for (size_t i = 1; i < blocks; i++) {
        if (strcmp(arguments[1], "tree") == 0)
            all[(i - 1) / 2][i % 2] = all[i];
        else
            all[i - 1][0] = all[i];
        for (int field = 1; field <= 2 && strcmp(arguments[1], "random") == 0; field++)
            all[i][field] = all[(size_t)random() % blocks];
    }
    g_heap = all[0];
    madvise(all, bytes, MADV_DONTNEED);
    size_t size = bytes - CHUNK_BYTES;
    double fresh = time_copy(all, g_heap, size, false), touched = time_copy(all, g_heap, size, false);
    double by_kernel = time_copy(all, g_heap, size, true);
    munmap(all, bytes);
    printf("%f %f %f\n", fresh, touched, by_kernel);
    fflush(stdout);
    pause();
}
