/* Reserves a heap, and then enters strict mode, in which any call but read, write and exit is fatal, and so is reading
 * the cycle counter. It allocates from stacks that it never used before, so that nothing is cached for them. */
#include "filter.h"

static NOINLINE void descend(int levels)
{
    volatile char frame[4096];
    frame[0] = 0;
    churn_bytes(MIB);
    if (levels > 0)
        descend(levels - 1 + frame[0]);
}

int main(void)
{
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    free(malloc(64 * MIB));
    void *earlier = malloc(8 * MIB);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
        left_out("strict mode: another filter is in force");
    stage("allocation in strict mode");
    free(earlier);
    descend(40);
    return (int)syscall(SYS_exit, passed());
}
