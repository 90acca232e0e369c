// Writes tcmalloc's samples to $SAMPLE_DUMP at exit, as evidence that it was sampling.
#include <gperftools/malloc_extension.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

static char path[4096];

// A program that sets its title overwrites its environment.
__attribute__((constructor)) static void keep_path()
{
    std::snprintf(path, sizeof path, "%s", std::getenv("SAMPLE_DUMP"));
}

__attribute__((destructor)) static void dump()
{
    // It keeps live samples only, and a program may have freed all. These are past the 16 MiB that it skips at first.
    static void *volatile kept[2];
    for (auto &block : kept)
        block = std::malloc(32 << 20);
    std::string samples;
    MallocExtension::instance()->GetHeapSample(&samples);
    std::ofstream{path} << samples;
}
