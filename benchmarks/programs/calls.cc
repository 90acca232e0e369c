// Calls one function of the allocator on small blocks.
//
//   calls COUNT malloc|free|calloc|realloc|posix_memalign|new|delete
//
// All else that it does is the same for every COUNT up to 200,000, so two runs differ by those calls alone.
#include <cstdlib>
#include <cstring>

constexpr long most = 200000, kept_blocks = 128;
constexpr size_t size = 24;
static void *volatile blocks[most], *volatile kept;

static void by_posix_memalign(long)
{
    void *block = nullptr;
    if (posix_memalign(&block, 16, size) == 0)
        kept = block;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*call)(long number);
    } calls[] = {
        {"malloc", [](long) { kept = malloc(size); }},
        {"free", [](long number) { free(blocks[number]); }},
        {"calloc", [](long) { kept = calloc(3, size / 3); }},
        {"realloc", [](long number) { blocks[number] = realloc(blocks[number], size - 1); }},
        {"posix_memalign", by_posix_memalign},
        {"new", [](long) { kept = operator new(size); }},
        {"delete", [](long number) { operator delete(blocks[number], size); }},
    };
    long wanted = count == 3 ? atol(arguments[1]) : 0;
    if (wanted < 1 || wanted > most)
        return 2;
    // As evidence that a profiler sampled. tcmalloc skips its first 16 MiB.
    for (long i = 0; i < kept_blocks; i++)
        kept = malloc(256 << 10);
    for (auto &block : blocks)
        block = strcmp(arguments[2], "delete") == 0 ? operator new(size) : malloc(size);
    for (const auto &each : calls) {
        if (strcmp(each.name, arguments[2]) != 0)
            continue;
        for (long number = 0; number < wanted; number++)
            each.call(number);
        return 0;
    }
    return 2;
}
