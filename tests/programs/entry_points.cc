// Each function named via_* makes two blocks of 4,096 bytes through one entry point, and frees one of them.
// With a plugin's path as its argument, it also has that plugin allocate.
#include "tests/programs/program.h"

#include <new>

constexpr size_t size = 4096;
constexpr std::align_val_t wide{64};
using std::nothrow;

#define VIA(name, allocate, release) \
    extern "C" SITE void via_##name() \
    { \
        void *block = nullptr; \
        for (int i = 0; i < 2; i++) \
            CHECK((block = (allocate)), #name " failed"); \
        release; \
    }

static inline __attribute__((always_inline)) void *by_posix_memalign()
{
    void *block;
    return posix_memalign(&block, 64, size) == 0 ? block : nullptr;
}

// Looks an allocator's own function up as late as can be.
using allocating_function = void *(*)(...);
#define CALL(name, ...) (reinterpret_cast<allocating_function>(must_dlsym(RTLD_DEFAULT, #name))(__VA_ARGS__))

static char text[size];

#define STANDARD(EACH) \
    EACH(malloc, malloc(size), free(block)) \
    EACH(calloc, calloc(size / 8, 8), free(block)) \
    EACH(realloc, realloc(nullptr, size), free(realloc(block, 0))) \
    EACH(reallocarray, reallocarray(nullptr, size / 8, 8), free(block)) \
    EACH(posix_memalign, by_posix_memalign(), free(block)) \
    EACH(aligned_alloc, aligned_alloc(64, size), free(block)) \
    EACH(memalign, memalign(64, size), free(block)) \
    EACH(valloc, valloc(size), free(block)) \
    EACH(strdup, strdup(text), free(block)) \
    EACH(new, operator new(size), operator delete(block)) \
    EACH(new_sized, operator new(size), operator delete(block, size)) \
    EACH(new_nothrow, operator new(size, nothrow), operator delete(block, nothrow)) \
    EACH(new_aligned, operator new(size, wide), operator delete(block, wide)) \
    EACH(new_aligned_sized, operator new(size, wide), operator delete(block, size, wide)) \
    EACH(new_aligned_nothrow, operator new(size, wide, nothrow), operator delete(block, wide, nothrow)) \
    EACH(array, operator new[](size), operator delete[](block)) \
    EACH(array_sized, operator new[](size), operator delete[](block, size)) \
    EACH(array_nothrow, operator new[](size, nothrow), operator delete[](block, nothrow)) \
    EACH(array_aligned, operator new[](size, wide), operator delete[](block, wide)) \
    EACH(array_aligned_sized, operator new[](size, wide), operator delete[](block, size, wide)) \
    EACH(array_aligned_nothrow, operator new[](size, wide, nothrow), operator delete[](block, wide, nothrow))
// jemalloc has no pvalloc, and would be handed a block of libc's.
#define NOT_JEMALLOC(EACH) EACH(pvalloc, pvalloc(size), free(block))
#define JEMALLOC(EACH) \
    EACH(mallocx, CALL(mallocx, size, 0), CALL(dallocx, block, 0)) \
    EACH(sdallocx, CALL(mallocx, size, 0), CALL(sdallocx, block, size, 0))
#define TCMALLOC(EACH) \
    EACH(tc_malloc, CALL(tc_malloc, size), CALL(tc_free, block)) \
    EACH(tc_calloc, CALL(tc_calloc, size / 8, size_t{8}), free(block))
#define MIMALLOC(EACH) \
    EACH(mi_malloc, CALL(mi_malloc, size), CALL(mi_free, block)) \
    EACH(mi_zalloc, CALL(mi_zalloc, size), free(block))

STANDARD(VIA)
NOT_JEMALLOC(VIA)
JEMALLOC(VIA)
TCMALLOC(VIA)
MIMALLOC(VIA)

extern "C" SITE void *first_home()
{
    return malloc(100);
}

// A failed realloc leaves its block in the profile; one that succeeds moves the block to its own stack.
extern "C" SITE void second_home(void *moved, void *left)
{
    CHECK(!realloc(left, opaque(SIZE_MAX / 2)), "an impossible realloc succeeded");
    if (dlsym(RTLD_DEFAULT, "rallocx"))
        CHECK(CALL(rallocx, moved, size_t{50000}, 0), "rallocx failed");
    else
        CHECK(realloc(moved, 50000), "realloc failed");
}

#define RUN(name, ...) via_##name(), puts("via_" #name);

int main(int count, char **arguments)
{
    memset(text, 'x', size - 1);
    STANDARD(RUN)
    if (dlsym(RTLD_DEFAULT, "mallocx")) {
        JEMALLOC(RUN)
    } else {
        NOT_JEMALLOC(RUN)
    }
    if (dlsym(RTLD_DEFAULT, "tc_malloc")) {
        TCMALLOC(RUN)
    }
    if (dlsym(RTLD_DEFAULT, "mi_malloc")) {
        MIMALLOC(RUN)
    }
    if (count > 1) {
        reinterpret_cast<void (*)()>(must_dlsym(must_dlopen(arguments[1], RTLD_LAZY), "via_plugin"))();
        puts("via_plugin");
    }
    second_home(first_home(), first_home());
}
