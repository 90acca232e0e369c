// Writes tcmalloc's samples to $SAMPLE_DUMP at exit, as evidence that it took some.
#include <gperftools/malloc_extension.h>

#include <cstdlib>
#include <fstream>
#include <string>

__attribute__((destructor)) static void dump()
{
    std::string samples;
    MallocExtension::instance()->GetHeapSample(&samples);
    std::ofstream(std::getenv("SAMPLE_DUMP")) << samples;
}
