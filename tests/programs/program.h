/* What the test programs of the library share. Valid as C and as C++. */
#ifndef TESTS_PROGRAM_H
#define TESTS_PROGRAM_H

#include "tests/hosts/host.h"

/* A function that keeps its name and its frame, and is never merged with a twin. */
#if defined(__clang__)
#define SITE __attribute__((noinline, used))
#else
#define SITE __attribute__((noipa, used))
#endif

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Runs the scenario that the first argument names. */
SUPPORT int run_scenario(const struct scenario *scenarios, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++) {
        if (strcmp(scenarios[i].name, name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    CHECK(0, "no such scenario");
}

/* Keeps `count` untouched blocks. */
static inline __attribute__((always_inline, unused)) void keep_blocks(size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        CHECK(malloc(size), "malloc failed");
}

#endif
