/* Uses libcs that no preloaded hook sees: its own through RTLD_DEEPBIND's view, and a second through dlmopen. Blocks
 * are freed behind a profiler's back, and stacks pass through objects of another namespace, which is then closed. */
#include "host.h"

static int compare(const void *left, const void *right)
{
    churn_bytes(2 * MIB);
    return *(const int *)left - *(const int *)right;
}

int main(void)
{
    stage("frees that go straight to libc");
    void (*unseen_free)(void *) = must_dlsym(must_dlopen("libc.so.6", RTLD_NOW | RTLD_DEEPBIND), "free");
    for (size_t i = 0; i < 20000; i++)
        unseen_free(malloc(1 + i % 5000));
    stage("calls through another namespace");
    for (int round = 0; round < 4; round++) {
        void *other = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
        CHECK(other, "dlmopen: %s", dlerror());
        __typeof__(qsort) *sort = must_dlsym(other, "qsort");
        int numbers[] = {3, 1, 2};
        sort(numbers, COUNT(numbers), sizeof *numbers, compare);
        CHECK(numbers[0] == 1 && dlclose(other) == 0, "the other libc failed");
    }
    return passed();
}
