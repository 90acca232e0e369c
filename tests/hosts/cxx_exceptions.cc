// Throws, rethrows and catches on several threads, through frames that allocate on
// the way down and in their destructors. A profiler that shares state with the
// exception unwinder, or rewrites return addresses, derails the throw.
#include "host.h"

#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

static thread_local int live;

struct Frame {
    std::vector<char> data;
    Frame() : data(40 * KIB)
    {
        live++;
    }
    ~Frame()
    {
        churn_bytes(64 * KIB);
        live--;
    }
};

static NOINLINE void descend(int levels)
{
    Frame frame;
    if (levels == 0)
        throw std::runtime_error(std::string(100 * KIB, 'e'));
    if (levels % 4) {
        descend(levels - 1);
        return;
    }
    try {
        descend(levels - 1);
    } catch (...) {
        churn_bytes(64 * KIB);
        throw;
    }
}

static void *exercise(void *)
{
    for (int round = 0; round < 40; round++) {
        std::exception_ptr saved;
        try {
            descend(12);
        } catch (...) {
            saved = std::current_exception();
        }
        CHECK(saved && live == 0, "%d frames were not destroyed", live);
        try {
            std::rethrow_exception(saved);
        } catch (const std::runtime_error &error) {
            CHECK(strlen(error.what()) == 100 * KIB, "the exception was damaged");
        }
    }
    return nullptr;
}

int main()
{
    pthread_t a = start_thread(exercise, nullptr), b = start_thread(exercise, nullptr);
    exercise(nullptr);
    join_thread(a);
    join_thread(b);
    workout();
    return passed();
}
