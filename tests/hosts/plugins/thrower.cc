// A C++ library with a C interface. It unwinds its own frames by exception,
// by pthread_exit and by cancellation, and counts the destructors that ran.
#include "host.h"

#include <stdexcept>

namespace
{

constexpr int depth = 6;
int destroyed, waiting;

struct Guard {
    ~Guard()
    {
        BUMP(destroyed);
    }
};

NOINLINE void descend(int levels, void (*leave)())
{
    Guard guard;
    churn_bytes(MIB / 2);
    if (levels > 1)
        descend(levels - 1, leave);
    else
        leave();
}

void *exit_from_depth(void *)
{
    descend(depth, [] { pthread_exit(&destroyed); });
    return nullptr;
}

void *wait_at_depth(void *)
{
    descend(depth, [] {
        STORE(waiting, 1);
        for (;;)
            pause();
    });
    return nullptr;
}

void expect_unwound(const char *how)
{
    CHECK(destroyed == depth, "%s ran %d of %d destructors", how, destroyed, depth);
    destroyed = 0;
}

} // namespace

extern "C" void thrower_run(void)
{
    stage("throw and catch");
    for (int round = 0; round < 10; round++) {
        try {
            descend(depth, [] { throw std::runtime_error("expected"); });
        } catch (const std::runtime_error &) {
        }
        expect_unwound("an exception");
    }

    stage("pthread_exit through C++ frames");
    CHECK(join_thread(start_thread(exit_from_depth, nullptr)) == &destroyed, "wrong thread result");
    expect_unwound("pthread_exit");

    stage("cancellation through C++ frames");
    pthread_t thread = start_thread(wait_at_depth, nullptr);
    wait_for(&waiting);
    pthread_cancel(thread);
    CHECK(join_thread(thread) == PTHREAD_CANCELED, "the thread was not cancelled");
    expect_unwound("cancellation");
}
