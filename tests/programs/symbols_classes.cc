// Leaks through C++ names of every linkage. Each function keeps a size of its own.
#include <string>
#include <vector>

#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

void *volatile kept;

namespace
{
struct Item {
    char bytes[1000];
};

struct Store {
    INLINE void add()
    {
        items->reserve(1);
    }
    std::vector<Item> *items = new std::vector<Item>;
};
} // namespace

namespace app
{
struct Cache {
    static INLINE void fill()
    {
        kept = new char[2000];
    }
};

NOINLINE std::string describe(int size)
{
    return std::string(size - 1, 'x');
}
} // namespace app

int main()
{
    static Store store;
    store.add();
    kept = store.items;
    app::Cache::fill();
    kept = new std::string(app::describe(3000));
}
