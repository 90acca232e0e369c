/* Allocates in children of clone, on small stacks: one that shares the memory and the thread's storage, and ones in new
 * user, mount and process namespaces. To a profiler they look like the calling thread, but are not. */
#include "host.h"

#include <sched.h>

static int allocate(void *unused)
{
    (void)unused;
    churn_bytes(8 * MIB);
    return 0;
}

static void run_child(int flags)
{
    char *stack = guarded_region(4 * KIB);
    pid_t child = clone(allocate, stack + 4 * KIB, flags | SIGCHLD, NULL);
    if (child < 0)
        left_out("a clone: namespaces are not available here");
    else
        EXPECT_EXIT(child, 0);
    munmap(stack, 4 * KIB);
    churn_bytes(8 * MIB);
}

int main(void)
{
    stage("shared memory");
    run_child(CLONE_VM | CLONE_VFORK);
    stage("shared descriptors");
    run_child(CLONE_FILES | CLONE_FS);
    CHECK(next_open_fd(3) < 0, "the child left a descriptor");
    stage("new namespaces");
    run_child(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID);
    return passed();
}
