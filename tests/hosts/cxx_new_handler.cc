// Makes operator new fail, with and without a new_handler that itself allocates.
// A replacement operator new must retry through the handler and throw bad_alloc;
// a lock or re-entry flag held at that moment is never released.
#include "host.h"

#include <new>

static int calls;

static void give_up_third_time()
{
    churn_bytes(2 * MIB);
    if (++calls == 3)
        std::set_new_handler(nullptr);
}

struct OwnFailure : std::bad_alloc {
};

template <class Expected, class Call> static void expect_throw(const char *what, Call call)
{
    try {
        void *p = call();
        CHECK(false, "%s returned %p", what, p);
    } catch (const Expected &) {
    }
}

int main()
{
    const size_t huge = opaque(SIZE_MAX / 4);
    const std::align_val_t wide{256};

    for (int round = 0; round < 5; round++) {
        expect_throw<std::bad_alloc>("new", [&] { return operator new(huge); });
        expect_throw<std::bad_alloc>("new[]", [&] { return operator new[](huge); });
        expect_throw<std::bad_alloc>("aligned new", [&] { return operator new(huge, wide); });
        CHECK(!operator new(huge, std::nothrow), "nothrow new succeeded");

        calls = 0;
        std::set_new_handler(give_up_third_time);
        expect_throw<std::bad_alloc>("new with a handler", [&] { return operator new(huge); });
        CHECK(calls == 3, "the handler ran %d times, not 3", calls);

        std::set_new_handler([] { throw OwnFailure(); });
        expect_throw<OwnFailure>("new with a throwing handler", [&] { return operator new(huge); });
        CHECK(!operator new[](huge, std::nothrow), "nothrow new[] succeeded");
        std::set_new_handler(nullptr);
    }
    workout();
    return passed();
}
